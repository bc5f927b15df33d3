__global__ void nbody_tiled(const float4* bodies, float4* forces, int n) {
    __shared__ float4 others[256];
    int i = blockIdx.x * 256 + threadIdx.x;
    float4 me = bodies[i], force = {0, 0, 0, 0};
    for (int tile = 0; tile < n; tile += 256) {
        others[threadIdx.x] = bodies[tile + threadIdx.x];
        __syncthreads();
        for (int j = 0; j < 256; j++) {
            float4 other = others[j];
            float dx = other.x - me.x, dy = other.y - me.y, dz = other.z - me.z;
            float inverse = rsqrtf(dx * dx + dy * dy + dz * dz + 1e-4f);
            float pull = other.w * inverse * inverse * inverse;
            force.x += dx * pull, force.y += dy * pull, force.z += dz * pull;
        }
        __syncthreads();
    }
    forces[i] = force;
}
