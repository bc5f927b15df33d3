struct Particle {
    float x, y, z, vx, vy, vz, mass;
};

__global__ void move_particles(float* memory, int n, float dt) {
    Particle* particles = (Particle*)memory;
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= n) return;
    particles[i].x += particles[i].vx * dt;
    particles[i].y += particles[i].vy * dt;
    particles[i].z += particles[i].vz * dt;
}
