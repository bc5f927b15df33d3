// The files of matrix_io.cuh, for any type of element: `auto bins = read_array<int>(argv[1]);`.
// All of this is host code.
#pragma once
#include <type_traits>

#include "matrix_io.cuh"

template <class T>
struct Array {
    int rows, cols;
    T* data;  // in the host's memory, row-major
};

template <class T>
Array<T> new_array(int rows, int cols) {
    bool fits = rows > 0 && cols > 0 && rows <= (1 << 28) / cols;
    T* data = fits ? (T*)calloc(rows * cols, sizeof(T)) : NULL;
    require_of_file(data, "new_array", "an array has from 1 to 2^28 elements");
    return {rows, cols, data};
}

template <class T>
Array<T> read_array(const char* path) {
    FILE* file = open_matrix_file(path, "r");
    int rows, cols;
    require_of_file(fscanf(file, "%d %d", &rows, &cols) == 2, path, "must begin with `rows cols`");
    Array<T> array = new_array<T>(rows, cols);
    for (int i = 0; i < rows * cols; ++i) {
        char word[64], *end;
        require_of_file(fscanf(file, "%63s", word) == 1, path, "has too few values");
        // A double cannot hold every 64-bit integer.
        if constexpr (std::is_integral_v<T>) array.data[i] = (T)strtoull(word, &end, 10);
        else if constexpr (sizeof(T) == 8) array.data[i] = strtod(word, &end);
        else array.data[i] = (T)strtof(word, &end);
        require_of_file(!*end, path, "has a value that is not a number of this type");
    }
    fclose(file);
    return array;
}

template <class T>
void write_array(const char* path, Array<T> array) {
    FILE* file = open_matrix_file(path, "w");
    fprintf(file, "%d %d\n", array.rows, array.cols);
    for (int i = 0; i < array.rows * array.cols; ++i) {
        T value = array.data[i];
        if constexpr (std::is_unsigned_v<T>) fprintf(file, "%llu", (unsigned long long)value);
        else if constexpr (std::is_integral_v<T>) fprintf(file, "%lld", (long long)value);
        else if constexpr (sizeof(T) == 8) fprintf(file, "%.17g", value);
        else fprintf(file, "%.9g", (float)value);
        fputc((i + 1) % array.cols ? ' ' : '\n', file);
    }
    require_of_file(fclose(file) == 0, path, "cannot be written");
}
