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
