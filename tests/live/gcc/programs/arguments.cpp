// Each Slow<...>::run takes several samples to instantiate, and leaves its name in the object.
#define CHECK static_assert(sizeof(char[sizeof...(T) + 1]) + sizeof(Tag) > 0, "");
#define TEN(x) x x x x x x x x x x
#define WORK TEN(TEN(TEN(CHECK CHECK CHECK CHECK CHECK CHECK CHECK CHECK)))

namespace zoo {
enum class Colour : signed char { red = -1, blue = 7 };
union Either {};
template <class T, class U = T *> struct Box {
  struct Plain {};
  template <int N> struct Inner {};
};
template <class T> struct Box<T &, void> {};
template <auto... V> struct Values {};
template <template <class...> class C> struct Holder {};
typedef unsigned long Size;
using Floats = float __attribute__((vector_size(16)));
struct Tag {};

template <class... T> struct Slow {
  static int run() { WORK return 0; }
  template <bool B> static int also() { WORK return 0; }
};
}  // namespace zoo

namespace {
struct Hidden {};
}

using namespace zoo;
int (*used[])() = {
    Slow<>::run,
    Slow<int, unsigned char, signed char, char, Size, long long, long double, bool, void>::run,
    Slow<short, unsigned short, wchar_t, char16_t, unsigned __int128, decltype(nullptr)>::run,
    Slow<const int, const char *, char *const, volatile Tag &, Tag &&, const Size *const *>::run,
    Slow<Box<Tag>, Box<int &, void>, Box<int>::Plain, const Box<Either>::Inner<-3>>::run,
    Slow<Values<>, Values<1, 2u, -3L, ~0UL, 5LL, true, false, 'a', (short)-2>>::run,
    Slow<Colour, Values<Colour::red, Colour::blue>, Holder<Slow>, Hidden, Floats>::run,
    Slow<int[3], const char (&)[5], int *[2][4], int[]>::run,
    Slow<void(), int(Tag, Size), void (*)(int, ...), Tag &(&)(const Tag &)>::run,
    Slow<Tag>::also<true>,
    // These have no name here.
    Slow<int Tag::*>::run,
    Slow<void (Tag::*)()>::run,
    Slow<void (*)() noexcept>::run,
};
