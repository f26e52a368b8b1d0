// A plugin for qemu 7.2 that counts the instructions of a program with one thread.
// The program calls getpgid(START) to begin, and getpgid(STOP) to have the count printed.
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

enum { GETPGID = 155, START = 0x7E57, STOP = 0x7E58, INLINE_ADD = 0 };

// What we need of qemu-plugin.h, which Debian does not ship.
typedef uint64_t word;
struct block;
size_t qemu_plugin_tb_n_insns(const struct block *);
void qemu_plugin_register_vcpu_tb_exec_inline(struct block *, int operation, void *counter, word);
void qemu_plugin_register_vcpu_tb_trans_cb(word plugin, void (*)(word, struct block *));
void qemu_plugin_register_vcpu_syscall_cb(word plugin, void (*)(word, unsigned, int64_t, word));
int qemu_plugin_version = 1;

static word instructions;

static void on_translation(word plugin, struct block *block) {
  size_t length = qemu_plugin_tb_n_insns(block);
  qemu_plugin_register_vcpu_tb_exec_inline(block, INLINE_ADD, &instructions, length);
}

static void on_system_call(word plugin, unsigned cpu, int64_t number, word argument) {
  if (number == GETPGID && argument == START) instructions = 0;
  if (number == GETPGID && argument == STOP) {
    printf("instructions %" PRIu64 "\n", instructions);
    fflush(stdout);
  }
}

int qemu_plugin_install(word plugin, const void *info, int argc, char **argv) {
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
  qemu_plugin_register_vcpu_syscall_cb(plugin, on_system_call);
  return 0;
}
