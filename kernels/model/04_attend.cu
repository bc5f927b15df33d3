// The token at position t adds its key and its value to the cache, and attends to the whole of it.
// Launch: a block of one warp for each head. A head has 64 columns, and a lane takes two.
__global__ void attend(const float2* qkv, float2* keys, float2* values, int t, float2* out) {
    int width = 32 * gridDim.x, mine = 32 * blockIdx.x + threadIdx.x;  // in pairs
    float2 q = qkv[mine];
    keys[t * width + mine] = qkv[width + mine];  // only this thread reads them back: no barrier
    values[t * width + mine] = qkv[2 * width + mine];

    float most = -INFINITY, total = 0;
    float2 o = {0, 0};
    for (int j = 0; j <= t; ++j) {
        float2 k = keys[j * width + mine], v = values[j * width + mine];
        float s = (q.x * k.x + q.y * k.y) / 8;
        for (int step = 16; step > 0; step /= 2) s += __shfl_xor_sync(0xffffffff, s, step);
        float new_most = fmaxf(most, s);
        float shrink = expf(most - new_most), weight = expf(s - new_most);
        most = new_most;
        total = total * shrink + weight;
        o = {o.x * shrink + weight * v.x, o.y * shrink + weight * v.y};
    }
    out[mine] = {o.x / total, o.y / total};
}
