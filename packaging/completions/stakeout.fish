# Completion for fish. stakeout itself knows what fits; cli/help.h describes its answer.

function __stakeout_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l current (commandline --current-token --cut-at-cursor)
    set -l answer ($words[1] __complete $words[2..] "$current" 2>/dev/null)
    set -l option (string match --regex -- '^--[^=]*=' "$current")
    set -l path (string replace --regex -- '^--[^=]*=' '' "$current")

    switch "$answer[1]"
        case files
            string join \n -- "$option"(__fish_complete_path "$path")
        case folders
            string join \n -- "$option"(__fish_complete_directories "$path")
        case recordings
            __fish_complete_path "$path" | string match --regex --entire '(?:\.stakeout|/)(?:\t|$)'
        case 'command *'
            set -l first (math (string split ' ' $answer[1])[2] + 2)
            complete --do-complete (string join ' ' -- (string escape -- $words[$first..]) "$current")
        case words
            string join \n -- $answer[2..]
    end
end

complete --command stakeout --no-files --arguments '(__stakeout_complete)'
