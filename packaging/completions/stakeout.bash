# Completion for bash. stakeout itself knows what fits; cli/help.h describes its answer.

_stakeout() {
    local line=${COMP_LINE:0:COMP_POINT} words answer candidate
    # COMP_WORDS is split at "=" and ":" too.
    # shellcheck disable=SC2162 # backslashes quote here
    read -a words <<<"$line"
    [[ $line != *[^\\][[:blank:]] ]] || words+=('')
    mapfile -t answer < <("${words[0]/#~\//$HOME/}" __complete "${words[@]:1}" 2>/dev/null)

    COMPREPLY=()
    case ${answer[0]-} in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    recordings)
        compopt -o filenames -o plusdirs
        mapfile -t COMPREPLY < <(compgen -f -X '!*.stakeout' -- "${words[-1]}")
        ;;
    "command $((${#words[@]} - 2))")
        compopt -o filenames
        mapfile -t COMPREPLY < <(compgen -c -- "$2")
        ;;
    command*) compopt -o default ;;
    words)
        # bash replaces only $2, the part after the last "=".
        local kept=$((${#words[-1]} - ${#2}))
        for candidate in "${answer[@]:1}"; do
            candidate=${candidate%%$'\t'*}
            COMPREPLY+=("${candidate:kept}")
        done
        [[ ${COMPREPLY[*]} != *= ]] || compopt -o nospace
        ;;
    esac
}

complete -F _stakeout stakeout
