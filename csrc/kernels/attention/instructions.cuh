// The PTX that attention needs and that CUDA 12.8's cuda::ptx lacks. Addresses are in shared
// memory.
#pragma once

#include "core/numbers.cuh"

namespace gpuops::attention::ptx {

// Aligned for the swizzle that tensor cores undo.
__device__ __forceinline__ uint32_t shared_base() {
  extern __shared__ __align__(1024) std::byte tiles[];
  return __cvta_generic_to_shared(tiles);
}

template <class T>
__device__ __forceinline__ T* shared_pointer(uint32_t address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

// Starts copying 16 bytes, or, without reading `from`, writing zeros.
__device__ __forceinline__ void copy_or_clear(uint32_t to, const void* from, bool copies) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(copies ? 16 : 0));
}

// As __syncthreads, for warps that reach it from different places.
__device__ __forceinline__ void sync_block() { asm volatile("barrier.sync 0;" ::: "memory"); }

// Four 8 x 8 matrices; each lane gives the address of one row.
template <bool kTransposes>
__device__ __forceinline__ void load_matrices(uint32_t (&words)[4], uint32_t row) {
#define GPUOPS_LDMATRIX(suffix)                                                          \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" suffix ".shared.b16 {%0,%1,%2,%3}, [%4];" \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])          \
               : "r"(row))
  if constexpr (kTransposes) {
    GPUOPS_LDMATRIX(".trans");
  } else {
    GPUOPS_LDMATRIX("");
  }
#undef GPUOPS_LDMATRIX
}

__device__ __forceinline__ float exp2(float x) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x));
  return power;
}

// c (16 x 8) += a (16 x 16) b (16 x 8), for a warp.
template <class T>
__device__ __forceinline__ void mma(float (*c)[2], const uint32_t (*a)[2], uint32_t b0,
                                    uint32_t b1) {
#define GPUOPS_MMA(type)                                           \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(c[0][0]), "+f"(c[0][1]), "+f"(c[1][0]), "+f"(c[1][1]) \
      : "r"(a[0][0]), "r"(a[0][1]), "r"(a[1][0]), "r"(a[1][1]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, __half>) {
    GPUOPS_MMA("f16");
  } else {
    GPUOPS_MMA("bf16");
  }
#undef GPUOPS_MMA
}

// The rest needs sm_90a.

// c (64 x 64) = a (64 x 16) b (16 x 64), plus c if it `accumulates`, for four warps. It only starts
// the product. `a` is registers or a descriptor. The rows in shared memory are b's if kIsRowMajor,
// else its columns.
template <class T, bool kIsRowMajor, class A>
__device__ __forceinline__ void wgmma(float (*c)[2][2], A a, uint64_t b, bool accumulates) {
#define GPUOPS_BLOCK(i) "+f"(c[i][0][0]), "+f"(c[i][0][1]), "+f"(c[i][1][0]), "+f"(c[i][1][1])
#define GPUOPS_WGMMA(type, operands, ...)                                                    \
  asm volatile(                                                                              \
      "{ .reg .pred p; setp.ne.b32 p, %33, 0;"                                               \
      "wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type                            \
      " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,"     \
      "%22,%23,%24,%25,%26,%27,%28,%29,%30,%31}, " operands ", %34; }"                       \
      : GPUOPS_BLOCK(0), GPUOPS_BLOCK(1), GPUOPS_BLOCK(2), GPUOPS_BLOCK(3), GPUOPS_BLOCK(4), \
        GPUOPS_BLOCK(5), GPUOPS_BLOCK(6), GPUOPS_BLOCK(7)                                    \
      : "l"(b), "r"(int(accumulates)), "n"(int(kIsRowMajor)), __VA_ARGS__)
#define GPUOPS_WGMMA_OF(type)                                                         \
  if constexpr (std::is_pointer_v<A>) {                                               \
    GPUOPS_WGMMA(type, "{%35,%36,%37,%38}, %32, p, 1, 1", "r"(a[0][0]), "r"(a[0][1]), \
                 "r"(a[1][0]), "r"(a[1][1]));                                         \
  } else {                                                                            \
    GPUOPS_WGMMA(type, "%35, %32, p, 1, 1, 0", "l"(a));                               \
  }
  if constexpr (std::is_same_v<T, __half>) {
    GPUOPS_WGMMA_OF("f16")
  } else {
    GPUOPS_WGMMA_OF("bf16")
  }
#undef GPUOPS_WGMMA_OF
#undef GPUOPS_WGMMA
#undef GPUOPS_BLOCK
}

// Keeps the compiler from moving a use of this register across an asynchronous product.
__device__ __forceinline__ void pin(float& x) { asm volatile("" : "+f"(x)::"memory"); }
__device__ __forceinline__ void pin(uint32_t& x) { asm volatile("" : "+r"(x)::"memory"); }

__device__ __forceinline__ void begin_wgmma() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_wgmma() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all but the latest kRunning groups.
template <int kRunning>
__device__ __forceinline__ void finish_wgmma() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kRunning) : "memory");
}

// True in one lane. Unlike a test of the lane's number, it tells the compiler so.
__device__ __forceinline__ bool is_elected() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.b32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

}  // namespace gpuops::attention::ptx
