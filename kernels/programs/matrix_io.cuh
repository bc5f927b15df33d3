// Matrices in text files: a line with `rows cols`, and then the values, row after row.
// A vector is a matrix with one row. All of this is host code.
#pragma once
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct Matrix {
    int rows, cols;
    float* data;  // in the host's memory, row-major
};

Matrix read_matrix(const char* path);
Matrix new_matrix(int rows, int cols);  // full of NaN, so that an element that is not set shows
void write_matrix(const char* path, Matrix matrix);

// CUDA reports a failure in a return value, and is silent unless we look.
#define CHECK(call) check_status(call, __LINE__)

inline void check_status(cudaError_t status, int line) {
    if (status != cudaSuccess) {
        fprintf(stderr, "line %d: %s\n", line, cudaGetErrorString(status));
        exit(1);
    }
}

inline void require_of_file(bool holds, const char* path, const char* otherwise) {
    if (!holds) {
        fprintf(stderr, "%s: %s\n", path, otherwise);
        exit(2);
    }
}

inline FILE* open_matrix_file(const char* path, const char* mode) {
    require_of_file(path, "usage", "give the files of the inputs, and then that of the output");
    FILE* file = fopen(path, mode);
    require_of_file(file, path, "cannot be opened");
    return file;
}

inline Matrix new_matrix(int rows, int cols) {
    bool fits = rows > 0 && cols > 0 && rows <= (1 << 28) / cols;
    float* data = fits ? (float*)malloc(sizeof(float) * rows * cols) : NULL;
    require_of_file(data, "new_matrix", "a matrix has from 1 to 2^28 elements");
    for (int i = 0; i < rows * cols; ++i) data[i] = NAN;
    return {rows, cols, data};
}

inline Matrix read_matrix(const char* path) {
    FILE* file = open_matrix_file(path, "r");
    int rows, cols;
    if (fgetc(file) != 0xEF || fgetc(file) != 0xBB || fgetc(file) != 0xBF) rewind(file);  // a BOM
    require_of_file(fscanf(file, "%d %d", &rows, &cols) == 2, path, "must begin with `rows cols`");
    Matrix matrix = new_matrix(rows, cols);
    for (int i = 0; i < rows * cols; ++i) {
        bool is_read = fscanf(file, "%f", &matrix.data[i]) == 1;
        require_of_file(is_read, path, "has too few values, or one that is not a number");
    }
    char more;
    require_of_file(fscanf(file, " %c", &more) == EOF, path, "has more than rows * cols values");
    fclose(file);
    return matrix;
}

inline void write_matrix(const char* path, Matrix matrix) {
    FILE* file = open_matrix_file(path, "w");
    fprintf(file, "%d %d\n", matrix.rows, matrix.cols);
    for (int i = 0; i < matrix.rows * matrix.cols; ++i) {
        fprintf(file, "%.9g%c", matrix.data[i], (i + 1) % matrix.cols ? ' ' : '\n');
    }
    require_of_file(fclose(file) == 0, path, "cannot be written");
}
