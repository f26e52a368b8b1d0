// A plugin for qemu 10.2 that counts the work of one aarch64 thread, between two system calls.
// device_agents/counters.py makes those calls, and schemas/results.py says what each count is.
// In between, that thread's clocks show a nanosecond for each instruction, so profilers count too.
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// What we need of qemu-plugin.h, which the emulator's package does not have.
typedef uint64_t word;
struct block;
struct instruction;
struct scoreboard;
typedef struct { struct scoreboard *board; size_t offset; } entry;
typedef struct { void *data; unsigned length; } bytes;
typedef void on_access(unsigned cpu, uint32_t kind, word address, void *user);
struct scoreboard *qemu_plugin_scoreboard_new(size_t);
void *qemu_plugin_scoreboard_find(struct scoreboard *, unsigned cpu);
size_t qemu_plugin_tb_n_insns(const struct block *);
struct instruction *qemu_plugin_tb_get_insn(const struct block *, size_t);
size_t qemu_plugin_insn_data(const struct instruction *, void *, size_t);
bool qemu_plugin_write_memory_vaddr(word address, bytes *);
void qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(struct block *, int operation, entry, word);
void qemu_plugin_register_vcpu_mem_cb(struct instruction *, on_access *, int flags, int kinds, void *);
void qemu_plugin_register_vcpu_tb_trans_cb(word, void (*)(word, struct block *));
void qemu_plugin_register_vcpu_syscall_cb(word, void (*)(word, unsigned, int64_t, word, word));
void qemu_plugin_register_vcpu_syscall_ret_cb(word, void (*)(word, unsigned, int64_t, int64_t));
int qemu_plugin_version = 5;
enum { INLINE_ADD = 0, NO_REGISTERS = 0, READS_AND_WRITES = 3 };

enum { START = 0x7E57, STOP = 0x7E58, CLOCK_GETTIME = 113 };  // no kernel has the first two
enum { LINE_BITS = 6, FIRST_SETS = 128, FIRST_WAYS = 4, LAST_WAYS = 16 };  // a first level of 32 KiB
// Memory hands over a line in the time of this many instructions, and may fall this far behind.
enum { LINE_INSTRUCTIONS = 20, BACKLOG = 16 * LINE_INSTRUCTIONS };

struct work { word instructions, multiply_adds, misses, write_misses, stalls; };

static struct scoreboard *works;  // one for each thread
static unsigned counted = -1;     // the thread between START and STOP
static word first_level[FIRST_SETS * FIRST_WAYS], *last_level, last_sets;
static word previous_line, memory_busy_until, clock_address;

// Makes the line the most recently used of its set. Returns whether it was absent.
static inline bool missed(word *set, int ways, word line) {
  int way = 0;
  while (way < ways - 1 && set[way] != line) way++;
  bool absent = set[way] != line;
  for (; way; way--) set[way] = set[way - 1];
  set[0] = line;
  return absent;
}

static void accessed(unsigned cpu, uint32_t kind, word address, void *is_store) {
  word line = address >> LINE_BITS;
  if (cpu != counted || line == previous_line) return;
  previous_line = line;
  if (!missed(first_level + line % FIRST_SETS * FIRST_WAYS, FIRST_WAYS, line)) return;
  if (!missed(last_level + line % last_sets * LAST_WAYS, LAST_WAYS, line)) return;
  struct work *work = qemu_plugin_scoreboard_find(works, cpu);
  work->misses++;
  work->write_misses += is_store != NULL;
  word now = work->instructions + work->stalls;
  memory_busy_until = (memory_busy_until > now ? memory_busy_until : now) + LINE_INSTRUCTIONS;
  if (memory_busy_until > now + BACKLOG) work->stalls += memory_busy_until - now - BACKLOG;
}

// The encodings are those of the Arm Architecture Reference Manual, chapter C4.
static bool is_vector_access(uint32_t code) { return (code & 0x0E000000) == 0x0C000000; }

static bool is_multiply_add(uint32_t code) {
  return (code & 0xBF20FC00) == 0x0E20CC00      // FMLA and FMLS
         || (code & 0xBF60FC00) == 0x0E400C00   // the same in float16
         || (code & 0xBF00B400) == 0x0F001000   // the same by element
         || (code & 0x9F20FC00) == 0x0E209400;  // MLA and MLS
}

static void add(struct block *block, size_t offset, word amount) {
  entry counter = {works, offset};
  if (amount) qemu_plugin_register_vcpu_tb_exec_inline_per_vcpu(block, INLINE_ADD, counter, amount);
}

static void translated(word plugin, struct block *block) {
  size_t length = qemu_plugin_tb_n_insns(block), multiply_adds = 0;
  for (size_t index = 0; index < length; index++) {
    struct instruction *instruction = qemu_plugin_tb_get_insn(block, index);
    uint32_t code;
    qemu_plugin_insn_data(instruction, &code, sizeof code);
    multiply_adds += is_multiply_add(code);
    if (is_vector_access(code)) {  // tensors and weights; the rest would only slow the emulator
      void *is_store = code >> 22 & 1 ? NULL : works;
      qemu_plugin_register_vcpu_mem_cb(instruction, accessed, NO_REGISTERS, READS_AND_WRITES, is_store);
    }
  }
  add(block, offsetof(struct work, instructions), length);
  add(block, offsetof(struct work, multiply_adds), multiply_adds);
}

static void called(word plugin, unsigned cpu, int64_t number, word first, word second) {
  if (number == CLOCK_GETTIME && cpu == counted) clock_address = second;
  if (number != START && number != STOP) return;
  struct work *work = qemu_plugin_scoreboard_find(works, cpu);
  if (number == STOP) qemu_plugin_write_memory_vaddr(first, &(bytes){work, sizeof *work});
  *work = (struct work){0};
  memory_busy_until = 0;
  counted = number == START ? cpu : -1;
}

static void returned(word plugin, unsigned cpu, int64_t number, int64_t status) {
  if (number != CLOCK_GETTIME || cpu != counted || status) return;
  word nanoseconds = ((struct work *)qemu_plugin_scoreboard_find(works, cpu))->instructions;
  word time[] = {nanoseconds / 1000000000, nanoseconds % 1000000000};
  qemu_plugin_write_memory_vaddr(clock_address, &(bytes){time, sizeof time});
}

// Its one argument is kib=SIZE, of the last level of cache.
int qemu_plugin_install(word plugin, const void *info, int count, char **arguments) {
  if (count != 1 || strncmp(arguments[0], "kib=", 4)) return 1;
  word lines = strtoull(arguments[0] + 4, NULL, 10) * 1024 >> LINE_BITS;
  last_sets = lines / LAST_WAYS;
  if (!last_sets || !(last_level = calloc(lines, sizeof(word)))) return 1;
  works = qemu_plugin_scoreboard_new(sizeof(struct work));
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, translated);
  qemu_plugin_register_vcpu_syscall_cb(plugin, called);
  qemu_plugin_register_vcpu_syscall_ret_cb(plugin, returned);
  return 0;
}
