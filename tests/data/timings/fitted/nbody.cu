__global__ void nbody(const float4* bodies, float4* forces, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    float4 me = bodies[i];
    float fx = 0, fy = 0, fz = 0;
    for (int j = 0; j < n; j++) {
        float dx = bodies[j].x - me.x, dy = bodies[j].y - me.y, dz = bodies[j].z - me.z;
        float squared = dx * dx + dy * dy + dz * dz + 1e-4f;
        float pull = bodies[j].w / (squared * sqrtf(squared));
        fx += dx * pull, fy += dy * pull, fz += dz * pull;
    }
    forces[i] = make_float4(fx, fy, fz, 0);
}
