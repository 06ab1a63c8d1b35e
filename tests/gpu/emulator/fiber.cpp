#include "fiber.h"

#include <sys/mman.h>

#include <new>

// kSavedWords is how many words a switch pops, and kReturnWord which of them it returns to. On
// x86-64, one more word stands for the return address that a function expects on entry.
#if defined(__x86_64__)
constexpr int kSavedWords = 8, kReturnWord = 6;
asm(R"(
  .pushsection .text
  .globl emulator_switch
  .hidden emulator_switch
  .type emulator_switch, @function
emulator_switch:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");
#elif defined(__aarch64__)
constexpr int kSavedWords = 20, kReturnWord = 11;
asm(R"(
  .pushsection .text
  .balign 4
  .globl emulator_switch
  .hidden emulator_switch
  .type emulator_switch, %function
emulator_switch:
  sub sp, sp, 160
  stp x19, x20, [sp]; stp x21, x22, [sp, 16]; stp x23, x24, [sp, 32]
  stp x25, x26, [sp, 48]; stp x27, x28, [sp, 64]; stp x29, x30, [sp, 80]
  stp d8, d9, [sp, 96]; stp d10, d11, [sp, 112]; stp d12, d13, [sp, 128]; stp d14, d15, [sp, 144]
  mov x2, sp
  str x2, [x0]
  mov sp, x1
  ldp x19, x20, [sp]; ldp x21, x22, [sp, 16]; ldp x23, x24, [sp, 32]
  ldp x25, x26, [sp, 48]; ldp x27, x28, [sp, 64]; ldp x29, x30, [sp, 80]
  ldp d8, d9, [sp, 96]; ldp d10, d11, [sp, 112]; ldp d12, d13, [sp, 128]; ldp d14, d15, [sp, 144]
  add sp, sp, 160
  ret
  .popsection
)");
#else
#error "The emulator's fibers switch only on x86-64 and AArch64."
#endif

namespace emulator {

Fiber::Fiber(void (*body)()) {
  void* const memory = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  stack_ = static_cast<char*>(memory);
  // Stacks whose tops were all aligned alike would compete for a few sets of the cache.
  static std::size_t made = 0;
  char* const top = stack_ + kStackBytes - made++ % 199 * 320;
  void** const saved = reinterpret_cast<void**>(top) - kSavedWords;
  saved[kReturnWord] = reinterpret_cast<void*>(body);
  position = saved;
}

Fiber::~Fiber() { munmap(stack_, kStackBytes); }

}  // namespace emulator
