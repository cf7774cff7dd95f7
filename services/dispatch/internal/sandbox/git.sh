#!/bin/sh
# This stands before git on the PATH of commands. The sandbox keeps some of a repository's files
# read-only and covers others, and git finds that out half-way through its work. So the script
# refuses beforehand what could not be finished, and has git pass over what is covered.
#
# It is no wall. A command that goes round it gains nothing but the half-finished work.
real=@GIT@ blank_file=@BLANK_FILE@ blank_dir=@BLANK_DIR@ closed=@CLOSED@
nl='
'

# Find the subcommand, and keep git's own options in $own as references to variables.
verb='' own='' count=0 value=''
for word; do
	if [ -n "$value" ]; then
		value=''
	else
		case $word in
		-C | -c | --git-dir | --work-tree | --namespace | --config-env) value=1 ;;
		-*) ;;
		*) verb=$word && break ;;
		esac
	fi
	count=$((count + 1))
	eval "own$count=\$word"
	own="$own \"\$own$count\""
done

git() { eval "\"\$real\" $own \"\$@\""; }
ask() { git -c core.quotePath=false -c diff.relative=false -c diff.renames=false "$@" 2>/dev/null </dev/null; }
refuse() {
	printf 'reins: git %s changed nothing: %s\n' "$verb" "$1" >&2
	exit 1
}

# has PATTERN ARGUMENT... reports whether an argument before "--" matches.
has() {
	pattern=$1
	shift
	for word; do
		[ "$word" = -- ] && break
		eval "case \$word in $pattern) return 0 ;; esac"
	done
	return 1
}

dir=$PWD
while [ -n "$dir" ] && [ ! -e "$dir/.git" ]; do dir=${dir%/*}; done
if [ "$dir/.git" -ef "$blank_dir" ] || [ "$dir/.git" -ef "$blank_file" ]; then
	"$real" "$@"
	status=$?
	[ $status -lt 128 ] || printf 'reins: %s\n' "$closed" >&2
	exit $status
fi

case $verb in
add | am | branch | checkout | cherry-pick | clean | commit | describe | diff | grep | merge | pull | rebase | remote | reset | \
	restore | revert | stash | status | submodule | switch | worktree) ;;
*) exec "$real" "$@" ;;
esac

{ read -r top && read -r index && read -r config && read -r common; } <<END || exec "$real" "$@"
$(ask rev-parse --path-format=absolute --show-toplevel --git-path index --git-path config --git-common-dir)
END
shift $((count + 1))

# The read-only mounts in the checkout are the frozen files and the covered ones.
fixed='' covered=''
while read -r _ _ _ _ point options _; do
	case $options in ro*) ;; *) continue ;; esac
	case $point in *\\*) point=$(printf %b "$(printf %s "$point" | sed 's/\\/\\0/g')") ;; esac
	case $point in "$top"/.git | "$top"/.git/*) continue ;; "$top"/*) ;; *) continue ;; esac
	fixed=$fixed$nl$point$nl
	if [ "$point" -ef "$blank_file" ] || [ "$point" -ef "$blank_dir" ]; then covered=$covered${point#"$top"/}$nl; fi
done <<END
$(grep ' ro,' /proc/self/mountinfo)
END

# pass_over_covered has git ignore the covered files, and take those that it tracks for unchanged.
# The second needs a mark in the index, which is taken off again. A list of the marks lets the next
# run do so if this one is killed.
pass_over_covered() {
	scratch=$(mktemp -d) || return
	marks=$index.reins
	trap 'unmark; rm -rf "$scratch"' EXIT
	trap 'exit 143' HUP INT TERM
	{
		cat "$(ask config --path core.excludesFile)" 2>/dev/null
		printf '\n%s' "$covered" | sed '/./{s/[][*?\\ ]/\\&/g; s|^|/|;}'
	} >"$scratch/ignore"
	own="$own -c core.excludesFile=\"\$scratch/ignore\""
	if [ ! -w "${index%/*}" ] || has 'status | diff | grep | describe' "$verb"; then
		cp -p "$index" "$scratch/index" 2>/dev/null
		export GIT_INDEX_FILE="$scratch/index"
		marks=$scratch/marks
	fi
	unmark
	set --
	while IFS= read -r path; do
		[ -z "$path" ] || set -- "$@" ":(literal)$path"
	done <<END
$covered
END
	ask -C "$top" ls-files -t -- "$@" | sed -n 's/^H //p' >"$marks"
	[ ! -s "$marks" ] || git -C "$top" update-index --skip-worktree --stdin <"$marks"
}

# unmark enters each marked file afresh, so that the user's git looks at its content again.
unmark() {
	[ -e "$marks" ] || return 0
	sed 's/[][\\.*^$]/\\&/g; s/.*/^[0-9a-f ]*	&$/' "$marks" >"$scratch/patterns"
	ask -C "$top" ls-files --stage | grep -f "$scratch/patterns" >"$scratch/entries"
	[ ! -s "$scratch/entries" ] || git -C "$top" update-index --index-info <"$scratch/entries" && rm -f "$marks"
}

commit_of() {
	[ "$1" = - ] && set -- '@{-1}'
	ask rev-parse -q --verify --end-of-options "$1^{commit}"
}

merged() { { ask diff --name-only "HEAD...$1" && ask diff --name-only HEAD "$1"; } | sort | uniq -d; }

# rewritten lists the files that the subcommand would write or remove.
rewritten() {
	has '-h | --help | --quit | --continue | --abort | --skip' "$@" && return
	forced='' rebases='' commits='' only_paths='' value=''
	has '-f | --force | --discard-changes | --hard' "$@" && forced=1
	has '-r | --rebase | --rebase=[!f]*' "$@" && rebases=1
	case $verb in
	reset) has '--hard | --merge | --keep' "$@" || return ;;
	restore) has '-S | --staged' "$@" && ! has '-W | --worktree' "$@" && return ;;
	stash)
		action=push
		case $1 in '' | -*) ;; *) action=$1 && shift ;; esac
		;;
	esac

	# Sort the operands into commits and the rest, which stay as the arguments.
	for word; do
		shift
		if [ -n "$only_paths" ]; then set -- "$@" "$word" && continue; fi
		case $value in skip) value='' && continue ;; commit) value='' commits="$commits $(commit_of "$word")" && continue ;; esac
		case $verb:$word in
		*:--) only_paths=1 ;;
		restore:-s | *:--source | *:--onto) value=commit ;;
		*:--source=* | *:--onto=*) commits="$commits $(commit_of "${word#*=}")" ;;
		checkout:-m | switch:-m | rebase:-m | restore:-m | cherry-pick:-[sx] | revert:-s) ;;
		*:-[bBcCmFsxX] | checkout:-q[bB] | switch:-q[cC] | *:--orphan | *:--message | *:--depth) value=skip ;;
		*:-?*) ;;
		restore:* | pull:* | stash:* | cherry-pick:* | revert:*) set -- "$@" "$word" ;;
		*)
			found=$(commit_of "$word") || found=$(ask for-each-ref --count=1 --format='%(objectname)' "refs/remotes/*/$word")
			if [ -n "$found" ]; then commits="$commits $found"; else set -- "$@" "$word"; fi
			;;
		esac
	done

	# shellcheck disable=SC2086 # $commits holds hashes
	case $verb in
	checkout | switch | restore)
		if [ $# != 0 ]; then
			ask diff --name-only $commits -- "$@"
		elif [ -n "$forced" ]; then
			ask diff --name-only ${commits:-HEAD}
		else
			ask diff --name-only HEAD ${commits:-HEAD}
		fi
		;;
	reset) ask diff --name-only ${commits:-HEAD} ;;
	merge) for commit in ${commits:-'@{upstream}'}; do merged "$commit"; done ;;
	rebase) for commit in ${commits:-'@{upstream}'}; do ask diff --name-only HEAD "$commit"; done ;;
	cherry-pick | revert) ask show --name-only --format= --first-parent "$@" -- ;;
	pull)
		ask fetch -q "$@" || return
		if [ -n "$rebases" ]; then ask diff --name-only HEAD FETCH_HEAD; else merged FETCH_HEAD; fi
		;;
	stash)
		case $action in
		push) ask diff --name-only HEAD -- "$@" ;;
		save) ask diff --name-only HEAD ;;
		pop | apply) ask stash show --name-only "$@" ;;
		esac
		;;
	esac
}

# first_fixed prints the first of the files that it reads which cannot be replaced.
first_fixed() {
	while IFS= read -r name; do
		path=$top/$name dir=$top/$name
		until dir=${dir%/*} && [ -d "$dir/" ]; do :; done
		case $fixed in *"$nl$path$nl"*) ;; *) [ -w "$dir/" ] && continue ;; esac
		printf %s "$name"
		return
	done
}

# A branch's name is changed before its settings are, and even one with no settings rewrites the config.
rename_branch() {
	old=$(ask symbolic-ref --short HEAD) new=''
	for word; do
		case $word in -*) ;; *) old=${new:-$old} new=$word ;; esac
	done
	if ask config --local --name-only --list | sed -n 's/^branch\.\(.*\)\.[^.]*$/\1/p' | grep -Fxq -e "$old"; then
		refuse "the branch $old has settings in git's config, which is read-only in the sandbox. Make a new branch from it, or ask the user."
	fi
	said=$(LC_ALL=C git branch "$@" 2>&1)
	status=$?
	case $said in *"but update of config-file failed"*) exit 0 ;; ?*) printf '%s\n' "$said" >&2 ;; esac
	exit $status
}

# A worktree that a command adds is signed by how its commondir is spelt, and is not frozen.
add_worktree() {
	before=$(printf '%s\n' "$common"/worktrees/*)
	git worktree "$@" || exit
	for dir in "$common"/worktrees/*; do
		case $nl$before$nl in *"$nl$dir$nl"*) ;; *) { echo @UNFROZEN@ >"$dir/commondir"; } 2>/dev/null ;; esac
	done
	exit 0
}

# keep_frozen_worktrees refuses to touch the user's worktrees. Those outside the sandbox look gone.
keep_frozen_worktrees() {
	for dir in "$common"/worktrees/*; do
		if [ -w "$dir/gitdir" ] || ! read -r pointer <"$dir/gitdir"; then continue; fi 2>/dev/null
		checkout=${pointer%/.git}
		if [ "$1" = prune ]; then
			[ -e "$pointer" ] || refuse "it would forget the user's worktree $checkout, which the sandbox does not show."
		fi
		for word; do
			case $checkout in "${word%/}" | */"${word%/}") ;; *) ask -C "$word" rev-parse --show-toplevel | grep -Fxq -e "$checkout" || continue ;; esac
			refuse "the worktree $checkout is the user's, and its link to the repository is read-only in the sandbox. Ask the user."
		done
	done
}

[ -z "$covered" ] || pass_over_covered

if [ -w "${index%/*}" ]; then
	if [ ! -w "$config" ]; then
		own="$own -c branch.autoSetupMerge=false"
		case $verb:$1 in
		remote:rename | remote:remove | remote:rm | submodule:deinit) refuse "git's config is read-only in the sandbox. Ask the user." ;;
		checkout:* | switch:* | branch:* | worktree:add)
			has '-t | --track | --track=*' "$@" && refuse "git's config is read-only in the sandbox, so a branch can't track another. Leave that option out."
			[ "$verb" = branch ] && has '-[mMcC] | -[fq][mMcC] | -[mMcC][fq] | --move | --copy' "$@" && rename_branch "$@"
			;;
		esac
	fi
	case $verb:$1 in
	worktree:add) add_worktree "$@" ;;
	worktree:remove | worktree:move | worktree:prune) keep_frozen_worktrees "$@" ;;
	checkout:* | switch:* | restore:* | reset:* | merge:* | rebase:* | cherry-pick:* | revert:* | pull:* | stash:*)
		if [ -n "$fixed" ] || [ ! -w "$top" ]; then
			name=$(rewritten "$@" | first_fixed)
			[ -z "$name" ] || refuse "it would change $name, which commands can't write: it steers git outside the sandbox, is prohibited, \
or is not granted. Ask the user to run this command, or use a worktree in /tmp."
		fi
		;;
	esac
fi

[ -n "$covered" ] || eval "exec \"\$real\" $own \"\$verb\" \"\$@\""
git "$verb" "$@"
