__global__ void modular_powers(const unsigned* in, unsigned* out, int n, unsigned modulus, int turns) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    unsigned base = in[i] + i, value = 1;
    for (int t = 0; t < turns; t++) value = (value * base + t) % modulus;
    out[i] = value;
}
