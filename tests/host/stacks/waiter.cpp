// Waits in known places. Built with -DPLACE=name, as a program or as a library.
//
// Each argument is a step: wait, deep, pipe, libc, scramble, input, load:LIBRARY or exec:PROGRAM.

#include <dlfcn.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const timespec PERIOD = {0, 30 * 1000 * 1000};

// The system call is made in the caller's own frame, however libc was built.
__attribute__((always_inline)) inline void call(long number, long a, long b, long c) {
#ifdef __x86_64__
    asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
#else
    register long x8 asm("x8") = number, x0 asm("x0") = a, x1 asm("x1") = b, x2 asm("x2") = c;
    asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
#endif
    // A leaf need not have a frame.
    getppid();
}

namespace place {
void PLACE() { call(SYS_nanosleep, (long)&PERIOD, 0, 0); }
}

extern "C" {
void wait_here() { place::PLACE(); }

void recurse(int depth) { depth ? recurse(depth - 1) : wait_here(); }

void in_libc() { syscall(SYS_nanosleep, &PERIOD, 0); }

void above_libc() { in_libc(); }

void produce(int fd) { call(SYS_write, fd, (long)"x", 1); }

void consume(int fd) {
    char byte;
    call(SYS_read, fd, (long)&byte, 1);
}

// Points the frame pointer at something that looks like a frame, as optimised code may.
void scramble(const void *fake_frame, const timespec *period);
#ifdef __x86_64__
asm(".text; .type scramble, @function; scramble: .cfi_startproc;"
    "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16;"
    "mov %rdi, %rbp; mov %rsi, %rdi; xor %esi, %esi; mov $35, %eax; syscall;"
    "pop %rbp; ret; .cfi_endproc; .size scramble, . - scramble");
#else
// Here the register is reserved, so the chain can only end.
void scramble(const void *, const timespec *period) {
    void *volatile *frame = (void **)__builtin_frame_address(0), *caller = frame[1];
    frame[1] = 0;
    call(SYS_nanosleep, (long)period, 0, 0);
    frame[1] = caller;
}
#endif
}

int main(int, char **arguments) {
    while (char *step = *++arguments) {
        if (!strcmp(step, "wait")) wait_here();
        if (!strcmp(step, "deep")) recurse(100);
        if (!strcmp(step, "libc")) above_libc();
        if (!strcmp(step, "input")) consume(0);
        if (!strcmp(step, "scramble")) {
            const void *fake_frame[] = {0, (char *)produce + 8};
            scramble(fake_frame, &PERIOD);
        }
        if (int ends[2]; !strcmp(step, "pipe") && !pipe(ends)) {
            if (fork()) {
                consume(ends[0]);
            } else {
                wait_here();
                produce(ends[1]);
                return 0;
            }
        }
        if (!strncmp(step, "load:", 5)) {
            void *library = dlopen(step + 5, RTLD_NOW);
            ((void (*)())dlsym(library, "wait_here"))();
            dlclose(library);
        }
        if (!strncmp(step, "exec:", 5)) execv(step + 5, arguments);
    }
}
