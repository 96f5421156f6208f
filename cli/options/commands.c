#include "cli/options/table.h"

#include <string.h>

const struct command_spec command_specs[COMMAND_COUNT] = {
    [COMMAND_RECORD] = {"record",
                        "Sample a process and show where its time goes (the default)",
                        {"-p PID [OPTION...]", "[OPTION...] -- COMMAND..."},
                        {{"stakeout -p 4121 -d 30s", "a table of functions, by time"},
                         {"stakeout -p 4121 -d 30s -o slow.html", "a page with a flame graph"},
                         {"stakeout -p 4121 -d 30s -o slow.stakeout", "a recording, to look at later"},
                         {"stakeout -p 4121 -d 30s -f folded | flamegraph.pl >slow.svg",
                          "folded stacks, for other tools"},
                         {"stakeout --name nginx --metric cpu", "several processes, until Ctrl-C"},
                         {"stakeout -p 4121 --kernel -e page-faults", "kernel frames, and a counter"},
                         {"stakeout -- ./solver input.dat", "launch a program and profile it"}}},
    [COMMAND_DUMP] = {"dump",
                      "Say why a process is hung, and show every thread's stack",
                      {"PID|CORE [OPTION...]", "-d TIME [OPTION...] -- COMMAND..."},
                      {{"stakeout dump 4121", "why is it hung?"},
                       {"stakeout dump core.4121", "why did it crash, or why was it hung?"},
                       {"stakeout dump -p 4121 --children", "follow a hang across processes"},
                       {"stakeout dump -p 4121 -f json", "the same, for a script"},
                       {"stakeout dump -p 4121 -o hang.html", "keep the evidence before a restart"}}},
    [COMMAND_TOP] = {"top",
                     "Show a process's functions and threads, live",
                     {"-p PID [OPTION...]", "[OPTION...] -- COMMAND..."},
                     {{"stakeout top -p 4121", "a live table; ? lists the keys"},
                      {"stakeout top -p 4121 --metric cpu --view threads", "which threads use the CPU?"}}},
    [COMMAND_WATCH] =
        {"watch",
         "Wait for trouble, and keep the time around it",
         {"-p PID|--name PATTERN [OPTION...]", "[OPTION...] -- COMMAND..."},
         {{"stakeout watch -p 4121 --stall 200ms -o incidents/", "a recording of each stall, hang or end"},
          {"stakeout watch --name shop --cpu 150", "follow a service across restarts"},
          {"stakeout watch --name shop --every 1m -f pprof --exec ./upload", "profile without a break"}}},
    [COMMAND_REPORT] = {"report",
                        "Show a recording, or several as one",
                        {"RECORDING... [OPTION...]"},
                        {{"stakeout report slow.stakeout --view source=parse",
                          "a function's source, with times"},
                         {"stakeout report slow.stakeout --view stalls", "what held up the event loop?"},
                         {"stakeout report slow.stakeout --time 5s..10s", "only these five seconds"},
                         {"stakeout report slow.stakeout -o slow.pb.gz", "convert it, here for pprof"}}},
    [COMMAND_DIFF] = {"diff",
                      "Compare two recordings",
                      {"BEFORE AFTER [OPTION...]"},
                      {{"stakeout diff fast.stakeout slow.stakeout", "what changed?"},
                       {"stakeout diff fast.stakeout slow.stakeout -o diff.html",
                        "a differential flame graph"}}},
};

enum command command_find(const char *name)
{
    enum command command = 0;
    while (command < COMMAND_COUNT && strcmp(command_specs[command].name, name) != 0)
        command++;
    return command;
}
