#include "unwind/modules/module_table.h"

#include "base/clock.h"
#include "base/descriptors.h"
#include "base/memory.h"
#include "base/scope.h"
#include "base/text.h"
#include "unwind/modules/memory_image.h"

#define LONGEST_IDLE_NS (60 * NS_PER_S)

/* Each idle module costs the front two descriptors. */
enum { MOST_IDLE = 64, DESCRIPTORS_PER_IDLE = 16 };
enum { LEAST_INODES_TO_FORGET = 128 };

void module_table_init(struct module_table *table, const struct unwind_host *host, struct cursor *cursor)
{
    *table = (struct module_table){.host = host, .cursor = cursor};
    TAILQ_INIT(&table->idle);
}

static void leave_idle_list(struct module *module)
{
    TAILQ_REMOVE(&module->table->idle, module, idle_link);
    module->table->idle_count--;
}

void module_ref(struct module *module)
{
    if (module && module->references++ == 0)
        leave_idle_list(module);
}

void module_unref(struct module *module)
{
    if (!module || --module->references > 0)
        return;
    module->idle_since_ns = monotonic_ns();
    TAILQ_INSERT_TAIL(&module->table->idle, module, idle_link);
    module->table->idle_count++;
}

static uint32_t take_id(struct module_table *table)
{
    return table->free_id_count > 0 ? table->free_ids[--table->free_id_count] : table->next_id++;
}

static void forget_id(struct module_table *table, uint32_t id)
{
    if (!table->host->module_forgotten)
        return;
    table->host->module_forgotten(table->host->context, id);
    *APPEND(table->free_ids, table->free_id_count) = id;
    table->forgotten_count++;
}

static void forget(struct module *module)
{
    forget_id(module->table, module->id);
    module_destroy(module);
}

static void forget_closed(struct module_table *table)
{
    struct intern_table kept = {0};
    for (uint32_t id = 0; id < table->inode_count; id++) {
        struct known_inode known = table->by_inode[id];
        if (known.module && known.module->closed)
            forget(known.module);
        else if (known.module)
            table->by_inode[intern(&kept, intern_key(&table->inodes, id), intern_key_size(&table->inodes, id),
                                   NULL)] = known;
    }
    intern_clear(&table->inodes);
    table->inodes = kept;
    table->inode_count = table->kept_inode_count = kept.count;
}

static void close_oldest(struct module_table *table)
{
    struct module *module = TAILQ_FIRST(&table->idle);
    leave_idle_list(module);
    if (table->host->module_closed)
        table->host->module_closed(table->host->context, module->id);
    module_close(module);
    if (module->superseded)
        forget(module);
}

void module_table_close_idle(struct module_table *table)
{
    if (table->host->module_forgotten &&
        table->inode_count > 2 * table->kept_inode_count + LEAST_INODES_TO_FORGET)
        forget_closed(table);
    if (table->idle_count == 0)
        return;
    size_t most = (size_t)MIN(MOST_IDLE, descriptor_limit() / DESCRIPTORS_PER_IDLE);
    uint64_t since_ns = excess(monotonic_ns(), LONGEST_IDLE_NS);
    while (table->idle_count > most ||
           (table->idle_count > 0 && TAILQ_FIRST(&table->idle)->idle_since_ns < since_ns))
        close_oldest(table);
}

void module_table_clear(struct module_table *table)
{
    while (table->idle_count > 0)
        close_oldest(table);
    for (size_t i = 0; i < table->inode_count; i++)
        module_destroy(table->by_inode[i].module);
    module_destroy(table->vdso);
    free(table->by_inode);
    free(table->free_ids);
    intern_clear(&table->inodes);
}

static void announce(const struct module_table *table, struct target_process *process, uint32_t id,
                     struct module_file file)
{
    SCOPED(close_fd) int root_fd = file.kind == MODULE_UNREADABLE ? -1 : process->target->open_root(process);
    file.root_fd = root_fd;
    file.inner_pid = process->inner_pid;
    file.uid = process->uid;
    table->host->module_found(table->host->context, id, &file);
}

uint32_t module_table_add_fileless(struct module_table *table, struct target_process *process,
                                   enum module_kind kind, const char *path)
{
    uint32_t id = take_id(table);
    announce(table, process, id, (struct module_file){kind, path, .fd = -1});
    return id;
}

void module_table_remove_generated(struct module_table *table, uint32_t id)
{
    if (id == NO_ID || !table->host->module_closed)
        return;
    table->host->module_closed(table->host->context, id);
    forget_id(table, id);
}

/* Gives a new module its id and its rules, and announces it. `earlier`, or NULL, had the same inode. */
static void register_module(struct module_table *table, struct target_process *process, struct module *module,
                            const struct module *earlier, const char *path)
{
    bool is_back = earlier && earlier->closed && module_is_same_file(earlier, module);
    module->id = is_back ? earlier->id : take_id(table);
    module->table = table;
    module->references = 1;
    if (module->file)
        module->rules = rule_cache_create(module->file, table->cursor, table->host->rules, module->id);
    SCOPED(close_fd) int copy = module_copy_if_just_written(module);
    announce(table, process, module->id,
             (struct module_file){.kind = !module->file     ? MODULE_UNREADABLE
                                          : module->rebuilt ? MODULE_IMAGE
                                                            : MODULE_FILE,
                                  .path = path,
                                  .fd = copy >= 0 ? copy : module->fd,
                                  .trouble = module->trouble,
                                  .obstacle = module->obstacle});
}

static void supersede(struct module *module, const struct module *successor)
{
    if (module && module->id == successor->id)
        module_destroy(module);
    else if (module && module->closed)
        forget(module);
    else if (module)
        module->superseded = true;
}

/* Runtimes that never map code writable and executable at once keep it in a memfd or in shared memory. The
 * kernel shows anonymous memory with MAP_HUGETLB as a file too. */
static bool is_shared_memory_file(const struct map_entry *entry)
{
    return entry->deleted &&
           (text_starts_with(entry->path, "/memfd:") || text_starts_with(entry->path, "/dev/") ||
            text_starts_with(entry->path, "/SYSV") || strcmp(entry->path, "/anon_hugepage") == 0);
}

static enum module_lookup open_module(struct module_table *table, struct target_process *process,
                                      const struct map_entry *entry, bool entry_is_fresh,
                                      struct known_inode *known)
{
    int fd = -1;
    enum module_trouble trouble = descriptors_are_short() ? TROUBLE_NO_DESCRIPTOR : TROUBLE_NONE;
    enum target_outcome outcome =
        trouble ? TARGET_GONE : process->target->open_mapped_file(process, entry, &fd);
    if (outcome == TARGET_BLOCKED)
        return MODULE_NEEDS_FRESH_MAPS;
    if (outcome == TARGET_SLOW_FILE)
        trouble = TROUBLE_SLOW;
    struct elf_file *file = elf_file_open(fd);
    bool rebuilt = !file && !trouble;
    if (rebuilt && !entry_is_fresh)
        return MODULE_NEEDS_FRESH_MAPS;
    if (rebuilt)
        file = elf_file_open(memory_image_create(process, entry->header_address));
    known->is_generated_code = rebuilt && !file && is_shared_memory_file(entry);
    if (known->is_generated_code)
        return MODULE_GENERATED_CODE;
    struct module *earlier = known->module;
    if (!file && earlier && !earlier->closed && !earlier->file && earlier->trouble == trouble) {
        module_ref(earlier);
        return MODULE_FOUND;
    }
    known->module = module_create(file, rebuilt);
    known->module->trouble = trouble;
    /* A file that could be opened, but is no longer the ELF file that memory has, was written to. */
    if (rebuilt)
        known->module->obstacle = outcome == TARGET_GONE ? process->target->file_obstacle(process, entry)
                                  : file                 ? OBSTACLE_OVERWRITTEN
                                                         : OBSTACLE_NONE;
    if (file)
        module_take_signature(known->module, process, entry);
    register_module(table, process, known->module, earlier, target_inner_path(process, entry->path));
    supersede(earlier, known->module);
    return MODULE_FOUND;
}

/* A descriptor keeps its inode from being reused, but not its contents from being replaced. */
static bool still_describes(const struct module *module, struct target_process *process,
                            const struct map_entry *entry)
{
    if (module->rebuilt)
        return !entry->header_address ||
               module_match_at(module, process, entry->header_address) == MATCH_SAME;
    if (module->inode_is_ambiguous && target_may_run_older_file(process, entry, &module->status) &&
        module_match_at(module, process, entry->header_address) == MATCH_OTHER)
        return false;
    return !module_was_overwritten(module);
}

static struct known_inode *find_inode(struct module_table *table, const struct map_entry *entry)
{
    bool added;
    uint32_t id =
        intern(&table->inodes, (uint64_t[]){entry->device, entry->inode}, 2 * sizeof(uint64_t), &added);
    if (added)
        *APPEND(table->by_inode, table->inode_count) = (struct known_inode){0};
    return &table->by_inode[id];
}

/* The table keeps a reference of its own. */
static struct module *find_vdso(struct module_table *table, struct target_process *process, const char *path)
{
    if (!table->vdso) {
        table->vdso = module_create(elf_file_open(process->target->open_vdso(process)), true);
        register_module(table, process, table->vdso, NULL, path);
    }
    module_ref(table->vdso);
    return table->vdso;
}

enum module_lookup module_table_find(struct module_table *table, struct target_process *process,
                                     const struct map_entry *entry, bool entry_is_fresh,
                                     struct module **module)
{
    *module = NULL;
    if (!entry->inode && strcmp(entry->path, "[vdso]") != 0)
        return MODULE_GENERATED_CODE;
    if (!entry->inode) {
        *module = find_vdso(table, process, entry->path);
        return MODULE_FOUND;
    }
    struct known_inode *known = find_inode(table, entry);
    if (known->is_generated_code && is_shared_memory_file(entry))
        return MODULE_GENERATED_CODE;
    /* A file that could not be had through one process may be had through the next. */
    if (known->module && known->module->file && still_describes(known->module, process, entry)) {
        module_ref(*module = known->module);
        return MODULE_FOUND;
    }
    enum module_lookup outcome = open_module(table, process, entry, entry_is_fresh, known);
    if (outcome == MODULE_FOUND)
        *module = known->module;
    return outcome;
}
