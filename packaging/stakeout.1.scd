stakeout(1)

# NAME

stakeout - show where a running process spends its time, and why it hangs

# SYNOPSIS

@SYNOPSES@

# DESCRIPTION

stakeout is a sampling profiler. It attaches to a running process with
*ptrace*(2), looks at every thread many times a second, and detaches. Nothing is
preloaded, rebuilt or restarted. Time spent waiting counts as well as time on a
CPU. A blocked thread is read without a stop wherever that is possible.

*record*
	Samples until *-d* is over, the target ends, or SIGINT, SIGTERM or SIGHUP
	arrives, and then writes the result. This is the default command.

*dump*
	Takes one snapshot. Gives a verdict on the hang, then the threads grouped by
	stack, and what each waits for. It also reads a core file of the kernel or of
	*gcore*(1), compressed or not, and then begins with the signal and the thread
	that took it.

*top*
	Shows a table that is updated every second. See *KEYS IN TOP*.

*watch*
	Samples for days, and keeps the last half minute. At a trigger it writes a
	recording with a dump. See *WATCHING*.

*report*
	Shows a recording. It needs neither the process nor its binaries.

*diff*
	Shows two recordings side by side, or the means of several runs a side. With
	*--fail-above*, it is a gate for CI.

What follows *--* is a command to launch and profile, with its descendants. *-d*
ends the sampling and not the command, which is waited for unless *--kill* is
given. The command keeps standard output to itself, and the table goes to
standard error, as with *time*(1). *-f* or *-o -* asks for the result on standard
output: a table then shares it with the command, and any other format moves the
command's output to standard error.

# EXAMPLES

@EXAMPLES@

# OPTIONS

An option that is not for every command names its commands. A _LIST_ is
separated by commas, and a _REGEX_ is a POSIX extended one. Repeating either
adds to it.

@OPTIONS@

# OUTPUT FILES

Results go to the *-o* files, or else to standard output. A launched command's
table goes to standard error unless *-f* is given. Progress, and the summary
line at the end of a run, go to standard error. If that is closed, they are
discarded, and so is a launched command's table. Outputs are checked before
sampling starts.

A file is replaced whole or not at all, and keeps its owner and mode. Links are
followed. A FIFO, a device, _/dev/stdout_ or _/dev/fd/N_ is written to as it is.
A name without an ending gets a table. An unknown ending needs *-f*.

When a run's result cannot be written, it is saved in a private folder in the
first of *TMPDIR*, _/tmp_, _/var/tmp_, _/dev/shm_ and the current folder that
has room, and a message says where.

# WATCHING

The triggers are *--stall* and *--cpu*, and always a proved hang, the target's
end and SIGUSR1. One incident gives one recording in the *-o* folder, named by
process, time and trigger, and one line on standard output. *stakeout report*
_FILE_ *--view dump* shows the dump that was taken while the trouble lasted.

*--every* also writes each span, with no gap and no overlap. The command of
*--exec* gets *STAKEOUT_TRIGGER*, which is "span" for those, and the file's time
as *STAKEOUT_FROM* and *STAKEOUT_UNTIL*, in seconds since 1970.

A slow or failing command, or a full disk, holds up no sampling. A file that
cannot be written is lost, and the exit status is then 1.

# KEYS IN TOP

@KEYS@

On leaving, *top* prints the whole run's table or writes the *-o* files, as
*record* does. A launched command gets no input from the terminal, and what it
prints there is shown after that.

# ENVIRONMENT

*NO_COLOR*
	Turns colour off. It is never on for a file or a pipe.

*DEBUGINFOD_URLS*
	The servers for *--debuginfod*. Without that option, none is asked.

*TMPDIR*
	Where samples are kept during a run, for formats that need them in order, and
	where a compressed or piped core is unpacked.

*TZ*
	The zone of the times of day in *--time*, *--view stalls* and the lines of *watch*.

# EXIT STATUS

0 when done, 1 on failure, 2 for wrong usage, and 3 when *diff --fail-above* has
found growth. With a launched command, that command's status, or 128 plus the
number of the signal that it died of, unless *--kill* has ended it.

# SEE ALSO

*ptrace*(2), *perf*(1), *gdb*(1), *eu-stack*(1)

The guides in _share/doc/stakeout_, under the installation's prefix.
