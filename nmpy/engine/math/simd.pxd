# Elementwise arithmetic on SIMD_WIDTH doubles, written in C because compilers do not reliably vectorise such
# short loops. Results are bitwise identical on every instruction set. No function can fail, except
# `allocate_simd_vectors`, whose memory the arena owns.

from nmpy.engine.core.arena cimport Arena


cdef extern from *:
    """
    #if defined(__GNUC__) && !defined(__clang__) && defined(__x86_64__) && defined(__GLIBC__)
        #define NMPY_HOT __attribute__((flatten, target_clones("avx2", "default")))
        typedef double nmpy_pack __attribute__((vector_size(32), aligned(8), may_alias));
    #elif defined(__GNUC__)
        #define NMPY_HOT __attribute__((flatten))
        typedef double nmpy_pack __attribute__((vector_size(16), aligned(8), may_alias));
    #else
        #define NMPY_HOT
        typedef double nmpy_pack;
    #endif

    typedef union { double part[8]; nmpy_pack packs[64 / sizeof(nmpy_pack)]; } nmpy_chunk;
    #define NMPY_EACH_PACK for (size_t i = 0; i < 64 / sizeof(nmpy_pack); i++)

    static inline void nmpy_clear(nmpy_chunk* total) {
        NMPY_EACH_PACK total->packs[i] = (nmpy_pack){0};
    }
    static inline void nmpy_set_scaled(nmpy_chunk* total, double factor, const nmpy_chunk* term) {
        NMPY_EACH_PACK total->packs[i] = factor * term->packs[i];
    }
    static inline void nmpy_add_scaled(nmpy_chunk* total, double factor, const nmpy_chunk* term) {
        NMPY_EACH_PACK total->packs[i] += factor * term->packs[i];
    }
    static inline void nmpy_add_product(nmpy_chunk* total, const nmpy_chunk* left, const nmpy_chunk* right) {
        NMPY_EACH_PACK total->packs[i] += left->packs[i] * right->packs[i];
    }
    static inline void nmpy_set_negative_reciprocal(nmpy_chunk* result, const nmpy_chunk* term) {
        NMPY_EACH_PACK result->packs[i] = -1.0 / term->packs[i];
    }
    """
    # Return type that inlines all callees and selects AVX2 at run time if the CPU supports it.
    ctypedef void hot_void "NMPY_HOT void"

    ctypedef struct SimdVector "nmpy_chunk":
        double part[8]

    void clear_simd "nmpy_clear"(SimdVector* total) noexcept nogil
    void set_scaled_simd "nmpy_set_scaled"(
        SimdVector* total, double factor, const SimdVector* term
    ) noexcept nogil
    void add_scaled_simd "nmpy_add_scaled"(
        SimdVector* total, double factor, const SimdVector* term
    ) noexcept nogil
    void add_product_simd "nmpy_add_product"(
        SimdVector* total, const SimdVector* left, const SimdVector* right
    ) noexcept nogil
    void set_negative_reciprocal_simd "nmpy_set_negative_reciprocal"(
        SimdVector* result, const SimdVector* term
    ) noexcept nogil


cdef enum:
    SIMD_WIDTH = 8


cdef inline void copy_simd(SimdVector* target, const SimdVector* source) noexcept nogil:
    set_scaled_simd(target, 1, source)


cdef inline SimdVector* get_simd_view(const double* vector) noexcept nogil:
    return <SimdVector*>vector


cdef inline SimdVector* allocate_simd_vectors(Arena arena, size_t count) except NULL:
    cdef size_t address = <size_t>arena.allocate_bytes((count + 1) * sizeof(SimdVector))
    return <SimdVector*>(address + sizeof(SimdVector) - address % sizeof(SimdVector))  # cache-line aligned
