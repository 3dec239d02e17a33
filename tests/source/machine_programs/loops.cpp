// A comment that ends a line says what the tests expect of it at -O2.
namespace bench {

template <class T> struct Span {
    T *data;
    int size;
    T *begin() const { return data; }
    T *end() const { return data + size; }
};

template <class T> long add(Span<T> values)
{
    long sum = 0;
    if constexpr (sizeof(T) > 100) {
        for (T value : values)          // never
            sum -= value;               // never
    } else {
        for (T value : values)          // code
            sum += value;               // code
    }
    return sum;
}

template <class T> void never_instantiated(Span<T> values)
{
    for (T &value : values)             // never
        value = 1;                      // never
}

struct Reader {
    int reads = 0;
    long run(Span<int> values);
};

long Reader::run(Span<int> values)
{
    bench::Span<int> copy{values};      // never
    Span<int> *pointer;                 // never
    auto unused = [&](int n) {          // never
        for (int i = 0; i < n; i++)     // never
            reads += copy.data[i];      // never
    };                                  // never
    int last;
    for (int i = 0; i < values.size; i++) { // vanishes
        last = values.data[i];          // none
    }
    return add(copy);                   // code
}

} // namespace bench

// Functions that only the compiler runs, or that are only named, have no loop to lose.
#define TRACE(value)
void show(int);

constexpr int factorial(int n)
{
    int product = 1;
    for (int i = 2; i <= n; i++)        // never
        product *= i;                   // never
    return product;
}

template <class T> int only_named(T n)
{
    for (T i = 0; i < n; i++)           // never
        show(i);                        // never
    return 0;
}

inline int only_traced(int n)
{
    for (int i = 0; i < n; i++)         // never
        show(i);                        // never
    return 0;
}

void names_them(int *p, int n)
{
    const int known = factorial(5);
    decltype(only_named(n)) copy = known;
    TRACE(only_traced(n));
    show(copy);                         // code
    try {
        *p = 1;
    } catch (...) {
        for (int i = 0; i < n; i++)     // never
            show(i);                    // never
    }
}

// The work of these is in instructions that name another line, or none.
int largest(const int *a, const float *b, float *out, int n)
{
    int most = 0;
    float sum = 0, value;
    for (int i = 0; i < n; i++) {
        if (a[i] > most)
            most = a[i];                // never
        value = b[i];                   // never
        sum += value * b[i + n];
    }
    *out = sum;
    return most;
}

struct Pair {
    int x, y;
    void set(int a, int b);
    void swap();
};

void Pair::set(int a, int b)
{
    x = a;                              // never
    y = b;                              // never
}

void Pair::swap()
{
    int held;
    held = this->x;                     // never
    this->x = this->y;                  // never
    this->y = held;                     // never
}

void clear_either_way(int *a, int n, bool way)
{
    show(n);
    if (way) {
        for (int i = 0; i < n; i++)     // never
            a[i] = 0;                   // never
    } else {
        for (int i = 0; i < n; i++)     // never
            a[i] = 0;                   // never
    }
}
