/* Reports each exec in a watched cgroup. Run `make bpf` after a change. */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* The kernel lets a program read its memory only under such a licence. */
char licence[] SEC("license") = "Dual MIT/GPL";

/* These name only the fields that are read. The loader finds where the running kernel has them. */
struct mm_struct {
    unsigned long arg_start, arg_end;
} __attribute__((preserve_access_index));

struct task_struct {
    struct mm_struct *mm;
    struct task_struct *real_parent;
    int tgid;
    char comm[16];
} __attribute__((preserve_access_index));

struct linux_binprm {
    const char *filename;
} __attribute__((preserve_access_index));

/* trace.go declares the same. */
struct record {
    __u64 cgroup, monotonic;
    /* Their whole length, which can be more than `arguments` holds. */
    __u64 argument_bytes;
    __u32 pid, parent_pid;
    __u8 parent_name[16];
    __u8 executable[512];
    __u8 arguments[4096];
};

/* For each watched cgroup, the number of records that found no room. The loader sets the size. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __type(key, __u64);
    __type(value, __u64);
} watched SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 2 << 20);
    __type(value, struct record);
} records SEC(".maps");

/* The tracepoint's arguments are the task, its old pid and the program that it has loaded. */
SEC("raw_tracepoint/sched_process_exec")
int kipper_exec(struct bpf_raw_tracepoint_args *context)
{
    __u64 cgroup = bpf_get_current_cgroup_id();
    __u64 *lost = bpf_map_lookup_elem(&watched, &cgroup);
    if (!lost)
        return 0;
    struct record *record = bpf_ringbuf_reserve(&records, sizeof *record, 0);
    if (!record) {
        __sync_fetch_and_add(lost, 1);
        return 0;
    }

    struct task_struct *task = (void *)context->args[0];
    struct linux_binprm *program = (void *)context->args[2];
    record->cgroup = cgroup;
    record->monotonic = bpf_ktime_get_ns();
    record->pid = BPF_CORE_READ(task, tgid);
    record->parent_pid = BPF_CORE_READ(task, real_parent, tgid);
    BPF_CORE_READ_STR_INTO(&record->parent_name, task, real_parent, comm);
    bpf_probe_read_kernel_str(record->executable, sizeof record->executable,
                              BPF_CORE_READ(program, filename));

    /* The new program has not run yet, so it cannot have changed its arguments. */
    unsigned long start = BPF_CORE_READ(task, mm, arg_start);
    unsigned long size = BPF_CORE_READ(task, mm, arg_end) - start;
    record->argument_bytes = size;
    if (size > sizeof record->arguments)
        size = sizeof record->arguments;
    bpf_probe_read_user(record->arguments, size, (void *)start);
    bpf_ringbuf_submit(record, 0);
    return 0;
}
