#include "unwind/libunwind_cursor.h"

#include "base/intern.h"
#include "base/memory.h"

#include <dwarf.h>
#include <libunwind-ptrace.h>
#include <stddef.h>
#include <stdlib.h>

/* libunwind reads tables, and at every step their expressions, as memory of the target. Ours are at addresses
 * that no process can have, one slot each. */
#define TABLES_ADDRESS (UINT64_C(0xa5) << 56)
enum { TABLE_SLOT_BYTES = 2 * MAX_PROGRAM_BYTES };

/* One ptrace call per word is quickest for a short stack only. A longer one is read a window at a time. */
enum { WORDS_READ_SINGLY = 64, FIRST_WINDOW_BYTES = 4096, MAX_WINDOW_BYTES = 65536 };

/* libunwind takes instructions only from a table. This is an .eh_frame_hdr, a CIE and an FDE, for a function
 * of one byte at the table's own address. */
struct __attribute__((packed)) one_row_table {
    uint8_t header_version, header_encodings[3];
    uint32_t eh_frame_pointer, entry_count;
    int32_t entry_start, entry_fde;

    uint32_t cie_size, cie_id;
    uint8_t version;
    char augmentation[3];
    uint8_t code_alignment, data_alignment, return_column, cie_data_size, pointer_encoding;

    uint32_t fde_size, cie_distance;
    int32_t start, size;
    uint8_t fde_data_size;
    unsigned char instructions[MAX_PROGRAM_BYTES + WORD_BYTES];
};

#define TABLE_OFFSET(field) offsetof(struct one_row_table, field)

struct cursor {
    unw_addr_space_t space;
    struct intern_table tables;
    struct compiled_rule **rules; /* by table */
    size_t rule_count;
    uint64_t compiling; /* the address of the table that libunwind is reading, or 0 */

    /* The walk under way. */
    unw_cursor_t state;
    const struct target_process *process;
    enum walk_source source;
    void *in_place; /* libunwind-ptrace's handle */
    struct registers registers;
    uint64_t words_read, popped_fp_address;
    bool may_have_popped_fp;   /* until the first step, in a copy without the red zone */
    enum step_outcome failure; /* why an accessor has refused libunwind */
    const struct snapshot *snapshot;
    struct memory_copy current; /* one of the snapshot's copies, or `window` */
    size_t copy_index, window_size;
    unsigned char *window;
    uint64_t resident_address, resident_size; /* what may be read in place */
};

static int read_table(const struct cursor *cursor, uint64_t offset, unw_word_t *value)
{
    uint64_t id = offset / TABLE_SLOT_BYTES, into = offset % TABLE_SLOT_BYTES;
    if (id >= cursor->tables.count || into + sizeof *value > intern_key_size(&cursor->tables, (uint32_t)id))
        return -UNW_EINVAL;
    memcpy(value, (const char *)intern_key(&cursor->tables, (uint32_t)id) + into, sizeof *value);
    return 0;
}

static bool read_current_copy(const struct cursor *cursor, uint64_t address, unw_word_t *value)
{
    const struct memory_copy *copy = &cursor->current;
    uint64_t into = address - copy->address;
    if (into >= copy->size || copy->size - into < sizeof *value)
        return false;
    memcpy(value, copy->bytes + into, sizeof *value);
    return true;
}

static bool move_to_copy(struct cursor *cursor, uint64_t address)
{
    const struct memory_copy *copy = snapshot_find(cursor->snapshot, address, WORD_BYTES, cursor->copy_index);
    if (copy) {
        cursor->current = *copy;
        cursor->copy_index = (size_t)(copy - cursor->snapshot->copies);
    }
    return copy;
}

static void move_window(struct cursor *cursor, uint64_t address)
{
    if (!cursor->window)
        cursor->window = reallocate(NULL, MAX_WINDOW_BYTES, 1);
    /* Saved registers lie just below the return address, which is read first. */
    uint64_t start = address - MIN(address % FIRST_WINDOW_BYTES, 16 * WORD_BYTES);
    /* The window grows only while the walk goes on up the same stack. */
    bool is_same_stack = address - cursor->current.address < cursor->current.size + FIRST_WINDOW_BYTES;
    cursor->window_size = is_same_stack ? MIN(2 * cursor->window_size, MAX_WINDOW_BYTES) : FIRST_WINDOW_BYTES;
    size_t size = target_read_resident(cursor->process, start, cursor->window, cursor->window_size);
    cursor->current = (struct memory_copy){start, size, cursor->window};
}

/* Residency is checked first: ptrace would wait for a missing page, and nothing could end that wait. */
static int read_in_place(struct cursor *cursor, uint64_t address, unw_word_t *value)
{
    if (address - cursor->resident_address >= cursor->resident_size) {
        cursor->resident_address = address - address % FIRST_WINDOW_BYTES;
        cursor->resident_size =
            target_read_resident(cursor->process, cursor->resident_address, NULL, MAX_WINDOW_BYTES);
    }
    if (address - cursor->resident_address + sizeof *value > cursor->resident_size)
        return -UNW_EINVAL;
    return _UPT_access_mem(cursor->space, address, value, 0, cursor->in_place);
}

__attribute__((noinline)) static int read_elsewhere(struct cursor *cursor, uint64_t address,
                                                    unw_word_t *value)
{
    if (address >> 56 == TABLES_ADDRESS >> 56)
        return read_table(cursor, address - TABLES_ADDRESS, value);
    if (address && address == cursor->popped_fp_address) {
        *value = cursor->registers.by_dwarf_number[REGISTER_FP];
        return 0;
    }
    if (cursor->source == WALK_IN_PLACE && cursor->words_read <= WORDS_READ_SINGLY)
        return read_in_place(cursor, address, value);
    if (!move_to_copy(cursor, address)) {
        if (cursor->source == WALK_SNAPSHOT) {
            cursor->failure = STEP_LEFT_COPY;
            return -UNW_EINVAL;
        }
        move_window(cursor, address);
    }
    return read_current_copy(cursor, address, value) ? 0 : -UNW_EINVAL;
}

static int access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
                         void *argument)
{
    (void)space, (void)write;
    struct cursor *cursor = argument;
    cursor->words_read++;
    return read_current_copy(cursor, address, value) ? 0 : read_elsewhere(cursor, address, value);
}

static int access_register(unw_addr_space_t space, unw_regnum_t number, unw_word_t *value, int write,
                           void *argument)
{
    struct cursor *cursor = argument;
    const struct registers *registers = &cursor->registers;
    if (cursor->compiling)
        *value = cursor->compiling;
    else if (number == REGISTER_PC || number == REGISTER_SP)
        *value = number == REGISTER_PC ? registers->pc : registers->sp;
    else if (cursor->source == WALK_IN_PLACE)
        return _UPT_access_reg(space, number, value, write, cursor->in_place);
    else if (number >= 0 && number < REGISTER_COUNT && registers->known >> number & 1)
        *value = registers->by_dwarf_number[number];
    else {
        cursor->failure = number == REGISTER_FP ? STEP_NEEDS_FP : STEP_NEEDS_REGISTER;
        return -UNW_EBADREG;
    }
    return 0;
}

/* Before 1.8.1, libunwind declares no working way to take a table from outside the target's files. Those
 * releases all export the function that libunwind-ptrace uses. */
#if UNW_VERSION * 100 + UNW_VERSION_EXTRA + 0 < UNW_VERSION_CODE(1, 8) * 100 + 1
#define search_unwind_table UNW_OBJ(dwarf_search_unwind_table)
int search_unwind_table(unw_addr_space_t space, unw_word_t ip, unw_dyn_info_t *table, unw_proc_info_t *info,
                        int need_unwind_info, void *argument);
#endif

/* libunwind asks only while it compiles a table, and `ip` is that table's address. */
static int find_table(unw_addr_space_t space, unw_word_t ip, unw_proc_info_t *info, int need_unwind_info,
                      void *argument)
{
#ifdef search_unwind_table
    unw_dyn_info_t table = {
        .start_ip = ip,
        .end_ip = ip + 1,
        .format = UNW_INFO_FORMAT_REMOTE_TABLE,
        .u.rti = {.segbase = ip, .table_len = 1, .table_data = ip + TABLE_OFFSET(entry_start)}};
    return search_unwind_table(space, ip, &table, info, need_unwind_info, argument);
#else
    return unw_get_proc_info_in_range(ip, ip + 1, ip, TABLE_OFFSET(cie_size), 0, 0, space, ip, info,
                                      need_unwind_info, argument);
#endif
}

static void release_nothing(unw_addr_space_t space, unw_proc_info_t *info, void *argument)
{
    (void)space, (void)info, (void)argument;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libunwind's signature */
static int no_dynamic_tables(unw_addr_space_t space, unw_word_t *address, void *argument)
{
    (void)space, (void)address, (void)argument;
    return -UNW_ENOINFO;
}

struct cursor *cursor_create(void)
{
    unw_accessors_t accessors = _UPT_accessors;
    accessors.find_proc_info = find_table;
    accessors.put_unwind_info = release_nothing;
    accessors.get_dyn_info_list_addr = no_dynamic_tables;
    accessors.access_mem = access_memory;
    accessors.access_reg = access_register;
    struct cursor *cursor = NEW(struct cursor);
    cursor->space = unw_create_addr_space(&accessors, 0);
    if (!cursor->space)
        abort(); /* out of memory */
    return cursor;
}

static void release_thread(struct cursor *cursor)
{
    if (cursor->in_place)
        _UPT_destroy(cursor->in_place);
    cursor->in_place = NULL;
}

void cursor_destroy(struct cursor *cursor)
{
    release_thread(cursor);
    for (size_t i = 0; i < cursor->rule_count; i++)
        free(cursor->rules[i]);
    free(cursor->rules);
    intern_clear(&cursor->tables);
    unw_destroy_addr_space(cursor->space);
    free(cursor->window);
    free(cursor);
}

/* Returns the size in whole words, which is how libunwind reads. */
static size_t fill_table(struct one_row_table *table, const struct cfi_program *program)
{
    static const struct one_row_table empty = {
        .header_version = 1,
        .header_encodings = {DW_EH_PE_udata4, DW_EH_PE_udata4, DW_EH_PE_datarel | DW_EH_PE_sdata4},
        .entry_count = 1,
        .entry_fde = TABLE_OFFSET(fde_size),
        .cie_size = TABLE_OFFSET(fde_size) - TABLE_OFFSET(cie_id),
        .version = 1,
        .augmentation = "zR",
        .code_alignment = 1,
        .data_alignment = 1,
        .cie_data_size = 1,
        .pointer_encoding = DW_EH_PE_pcrel | DW_EH_PE_sdata4,
        .cie_distance = TABLE_OFFSET(cie_distance) - TABLE_OFFSET(cie_size),
        .start = -(int32_t)TABLE_OFFSET(start),
        .size = 1,
    };
    size_t size = TABLE_OFFSET(instructions) + program->size, padded_size = roundup(size, WORD_BYTES);
    memcpy(table, &empty, padded_size);
    table->return_column = program->has_pc_column ? REGISTER_PC : RETURN_ADDRESS_COLUMN;
    table->fde_size = (uint32_t)(size - TABLE_OFFSET(cie_distance));
    memcpy(table->instructions, program->instructions, program->size);
    return padded_size;
}

static int keep_rule(void *token, void *state, size_t size, unw_word_t start, unw_word_t end)
{
    (void)start, (void)end;
    *(struct compiled_rule **)token = duplicate(state, size);
    return 0;
}

static struct compiled_rule *compile_table(struct cursor *cursor, uint32_t id)
{
    struct compiled_rule *rule = NULL;
    unw_cursor_t state;
    uint64_t words_read = cursor->words_read;
    cursor->compiling = TABLES_ADDRESS + (uint64_t)id * TABLE_SLOT_BYTES;
    if (unw_init_remote(&state, cursor->space, cursor) == 0)
        unw_reg_states_iterate(&state, keep_rule, &rule);
    cursor->compiling = 0;
    cursor->words_read = words_read;
    return rule;
}

const struct compiled_rule *cursor_compile(struct cursor *cursor, const struct cfi_program *program)
{
    struct one_row_table table;
    bool added;
    uint32_t id = intern(&cursor->tables, &table, fill_table(&table, program), &added);
    if (added) {
        struct compiled_rule *rule = compile_table(cursor, id);
        *APPEND(cursor->rules, cursor->rule_count) = rule;
    }
    return cursor->rules[id];
}

bool cursor_begin(struct cursor *cursor, const struct target_process *process,
                  const struct snapshot *snapshot, enum walk_source source)
{
    release_thread(cursor);
    cursor->process = process;
    cursor->source = source;
    cursor->registers = snapshot->registers;
    cursor->words_read = cursor->popped_fp_address = 0;
    cursor->may_have_popped_fp = snapshot->lacks_red_zone;
    cursor->snapshot = snapshot;
    cursor->current = (struct memory_copy){0};
    cursor->copy_index = cursor->resident_size = 0;
    cursor->window_size = FIRST_WINDOW_BYTES;
    if (source == WALK_IN_PLACE && !(cursor->in_place = _UPT_create(process->tid)))
        return false;
    return unw_init_remote(&cursor->state, cursor->space, cursor) == 0;
}

bool cursor_move(struct cursor *cursor, uint64_t pc, uint64_t sp, const uint64_t *fp)
{
    cursor->registers.pc = pc;
    cursor->registers.sp = sp;
    cursor->registers.known = 0;
    cursor->may_have_popped_fp = false;
    if (fp)
        cursor_supply_fp(cursor, *fp);
    return cursor->source != WALK_IN_PLACE && unw_init_remote(&cursor->state, cursor->space, cursor) == 0;
}

/* In an epilogue, the tables still name the slot from which fp has just been popped. That lies below sp,
 * which a copy without the red zone lacks, but the register has the same value. */
__attribute__((noinline)) static void note_popped_fp(struct cursor *cursor)
{
    cursor->may_have_popped_fp = false;
    unw_save_loc_t slot;
    if (unw_get_save_loc(&cursor->state, REGISTER_FP, &slot) == 0 && slot.type == UNW_SLT_MEMORY &&
        slot.u.addr < cursor->registers.sp)
        cursor->popped_fp_address = slot.u.addr;
}

enum step_outcome cursor_step(struct cursor *cursor, const struct compiled_rule *rule,
                              struct cursor_step *step)
{
    uint64_t words_read = cursor->words_read;
    cursor->failure = STEP_FAILED;
    int status = unw_apply_reg_state(&cursor->state, (void *)rule);
    step->read_stack = cursor->words_read != words_read;
    /* libunwind 1.8 also gives 0 for a pc of 0: after a call of NULL, or as a link register starts. */
    if (status < 0 || (status == 0 && !step->read_stack && !HAS_LINK_REGISTER))
        return cursor->failure;
    if (cursor->may_have_popped_fp)
        note_popped_fp(cursor);
    unw_get_reg(&cursor->state, UNW_REG_IP, &step->pc);
    unw_get_reg(&cursor->state, UNW_REG_SP, &step->sp);
    step->pc = cursor_strip_signature(cursor, step->pc);
    return STEP_DONE;
}

enum step_outcome cursor_read(struct cursor *cursor, uint64_t address, uint64_t *word)
{
    cursor->failure = STEP_FAILED;
    return access_memory(cursor->space, address, word, 0, cursor) == 0 ? STEP_DONE : cursor->failure;
}

void cursor_supply_fp(struct cursor *cursor, uint64_t fp)
{
    cursor->registers.by_dwarf_number[REGISTER_FP] = fp;
    cursor->registers.known |= 1U << REGISTER_FP;
}

/* libunwind has one number for the link register and the pc, and gives the pc. */
static bool read_link_register(struct cursor *cursor, uint64_t *value)
{
    unw_save_loc_t place;
    if (unw_get_save_loc(&cursor->state, RETURN_ADDRESS_COLUMN, &place) != 0)
        return false;
    if (place.type == UNW_SLT_REG)
        return access_register(cursor->space, place.u.regnum, value, 0, cursor) == 0;
    return place.type == UNW_SLT_MEMORY && cursor_read(cursor, place.u.addr, value) == STEP_DONE;
}

bool cursor_register(struct cursor *cursor, unsigned dwarf_number, uint64_t *value)
{
    if (HAS_LINK_REGISTER && dwarf_number == RETURN_ADDRESS_COLUMN)
        return read_link_register(cursor, value);
    return unw_get_reg(&cursor->state, (int)dwarf_number, value) == 0;
}

uint64_t cursor_strip_signature(const struct cursor *cursor, uint64_t return_address)
{
    return return_address & ~cursor->registers.signature_mask;
}
