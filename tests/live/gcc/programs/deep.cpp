// Even<N, D> is N levels of two templates that take turns, with the work at the bottom.
template <int D, int Id> struct Work {
  enum { size = int(Work<D - 1, 2 * Id>::size) + int(Work<D - 1, 2 * Id + 1>::size) };
};
template <int Id> struct Work<0, Id> { enum { size = 1 }; };

template <int N, int D> struct Odd;
template <int N, int D> struct Even { enum { size = Odd<N - 1, D>::size }; };
template <int N, int D> struct Odd { enum { size = Even<N - 1, D>::size }; };
template <int D> struct Even<0, D> { enum { size = Work<D, 1>::size }; };
