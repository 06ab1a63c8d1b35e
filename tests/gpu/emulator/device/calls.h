// The calls that a kernel, compiled for the host, may make to the emulator. Both sides include this
// file.
#pragma once

namespace emulator {

struct Index {
  unsigned x, y, z;
};

// What a module exports for its kernel k0, as k0_entry.
struct Entry {
  void (*run)(void** parameters);
  // The size of each parameter, and then 0.
  const unsigned* sizes;
  unsigned most_threads;
};

// The bits that describe an atomic or volatile access.
enum : unsigned { kReads = 1, kWrites = 2, kAcquires = 4, kReleases = 8 };
// Which lane a shuffle reads.
enum : unsigned { kFromLane, kFromBelow, kFromAbove, kFromXor };
// The operands of a tensor core.
enum : unsigned { kFloat16, kBFloat16, kTensorFloat32 };

Index thread_index();
Index block_index();
Index block_size();
Index grid_size();
char* block_memory();
[[noreturn]] void trap();

// Gives the number of the block's threads whose vote is not 0.
int meet_block(int line, int vote);
void meet_warp(unsigned mask);
// False for the wait that is being left out, to see whether anything notices.
bool keeps_wait(const char* name);
void fence();
// Lets other threads run.
void pause();
// Call it just before the access itself. No other thread runs between the two.
void touch_atomically(const volatile void* at, unsigned bytes, unsigned how);

unsigned long long shuffle(unsigned mask, unsigned long long bits, unsigned way, int by, int width);
unsigned ballot(unsigned mask, bool vote);
// ldmatrix: lanes 8 i to 8 i + 7 give the rows of matrix i, of 8 x 8 elements of 16 bits.
void load_matrices(unsigned* fragments, int count, const void* row, bool transposes);
// mma.sync.m16n8kK.row.col with float32 sums: d = a b + c. Each is the lane's fragment.
void multiply_fragments(unsigned type, int k, float* d, const unsigned* a, const unsigned* b,
                        const float* c);

// cp.async: what lies beyond `valid` is filled with zeros. `to` holds poison until a wait covers
// it.
void copy_later(void* to, const void* from, unsigned bytes, unsigned valid);
void commit_copies();
void await_copies(unsigned groups_left);

float widen_float16(unsigned short bits);
unsigned short round_to_float16(float x);
float widen_bfloat16(unsigned short bits);
unsigned short round_to_bfloat16(float x);

}  // namespace emulator
