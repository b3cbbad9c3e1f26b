#!/usr/bin/env bash
# Rescores a decode directory with a conversation model, in the manner of steps/lmrescore_const_arpa.sh.
# It needs none of Kaldi's programs, and keeps to bash 3 and POSIX tools.

cmd=
stage=1
skip_scoring=false
scoring_opts=
rescore_opts=
count_jobs=
rescore_jobs=

me=${0##*/}
bytes_per_count_job=64000000  # a few seconds of work; with less, a job would mostly be starting up
bytes_per_worker=4000000  # the same for a forked worker, which starts far sooner

usage() {
  cat <<END
Rescores lattices with what was said in the rest of the conversation.
Usage: $me [options] <old-lang-dir> <model-dir> <data-dir> <input-decode-dir> <output-decode-dir>
 e.g.: $me --cmd "\$decode_cmd" data/lang_test exp/conv data/dev exp/tri3/decode_dev exp/tri3/decode_dev_conv
<model-dir> may be \`english\`, the model that comes with rescorer.
Options:
  --cmd <cmd>                # how to run jobs: run.pl (default), or queue.pl or slurm.pl with their options
  --stage <n>                # 1 rescores (default), 2 only scores
  --skip-scoring true|false  # whether to leave out local/score.sh (default: false)
  --scoring-opts <opts>      # for local/score.sh
  --rescore-opts <opts>      # for \`rescorer rescore\`, such as "--context past"
  --count-jobs <n>           # jobs for the first pass (default: one for each $((bytes_per_count_job / 1000000)) MB of lattices)
  --rescore-jobs <n>         # jobs for rescoring (default: one for each lat.*.gz)
  --config <file>            # shell assignments to these options; the command line overrides them
Under run.pl, unless a number of jobs is given, one job does it all, on as many cores as help (at most --max-jobs-run).
END
}

die() {
  printf '%s: %s\n' "$me" "$*" >&2
  exit 1
}

printf '%s\n' "$0 $*"

# The rules of utils/parse_options.sh, which need not be there.
for ((i = 1; i < $#; i++)); do
  if [ "${!i}" = --config ]; then
    i=$((i + 1))
    [ -r "${!i}" ] || die "missing config file ${!i}"
    # shellcheck source=/dev/null
    . "$(dirname -- "${!i}")/$(basename -- "${!i}")"
  fi
done
while [[ $1 == -* ]]; do
  name=${1#--}
  name=${name//-/_}
  case $name in
    help | _h) usage; exit 0 ;;
    *=*) die "write options as --name value, not $1" ;;
    config | cmd | stage | skip_scoring | scoring_opts | rescore_opts | count_jobs | rescore_jobs) ;;
    *) die "invalid option $1; see --help" ;;
  esac
  [ $# -ge 2 ] || die "$1 needs a value"
  [ "$name" != cmd ] || [ -n "$2" ] || die "empty argument to --cmd; is cmd.sh sourced?"
  printf -v "$name" %s "$2"
  shift 2
done
if [ $# -ne 5 ]; then
  usage >&2
  exit 1
fi
[[ $skip_scoring =~ ^(true|false)$ ]] || die "--skip-scoring takes true or false, not '$skip_scoring'"
[[ $stage =~ ^-?[0-9]{1,9}$ ]] || die "--stage takes a number, not '$stage'"
for number in "$count_jobs" "$rescore_jobs"; do
  [[ $number =~ ^([1-9][0-9]{0,8})?$ ]] || die "a number of jobs must be 1 or more, not '$number'"
done

# shellcheck source=/dev/null
[ ! -f path.sh ] || . ./path.sh

old_lang=$1 model=$2 data=$3 in_dir=$4 out_dir=$5

check_inputs() {
  local path job
  if [ "$model" != english ] || [ -d "$model" ]; then  # otherwise it is the model in the package
    [ -e "$model/model.json" ] || die "missing $model/model.json; check the order of the arguments"
  fi
  for path in "$old_lang/words.txt" "$data" "$in_dir/num_jobs"; do
    [ -e "$path" ] || die "missing $path; check the order of the arguments"
  done
  if [ ! -f "$old_lang/G.fst" ] && [ ! -f "$old_lang/G.carpa" ] && [[ $rescore_opts != *--old-lm* ]]; then
    die "$old_lang has no G.fst or G.carpa; give the decode's lang directory, or --rescore-opts '--old-lm FILE|none'"
  fi
  [ -n "$out_dir" ] || die "the output directory's name is empty"
  for path in "$old_lang" "$model" "$data" "$in_dir"; do
    [ ! "$path" -ef "$out_dir" ] || die "$out_dir is also an input; name another output directory"
  done
  # rescorer has the last word on what it replaces, but by then this script's logs would lie in another's directory.
  if [ ! -f "$out_dir/.rescorer-output" ] && [ ! -f "$out_dir/log/job.sh" ]; then
    for path in "$out_dir"/{lat.1.gz,num_jobs,best.txt,text,utt2spk,segments,wav.scp,words.txt,model.json}; do
      [ ! -s "$path" ] || die "$path is not known as an earlier output; name another directory, or remove this one first"
    done
  fi
  nj=$(tr -d ' \t\r\n' <"$in_dir/num_jobs")
  [[ $nj =~ ^[1-9][0-9]{0,8}$ ]] || die "$in_dir/num_jobs does not hold a number of jobs"
  lattice_bytes=0
  for ((job = 1; job <= nj; job++)); do
    path=$in_dir/lat.$job.gz
    [ -f "$path" ] || die "missing $path; finish the decode first"
    lattice_bytes=$((lattice_bytes + $(wc -c <"$path")))
  done
}

# run.pl and its kin join their arguments into a shell line and replace each JOB in it. So they are given a script
# that holds the real arguments, and where need be a link with a plain name in place of the output directory.
write_job_script() {
  local rescorer lang_option=
  rescorer=$(dirname -- "$0")/rescorer  # installed together, so path.sh need not know of it
  [ -f "$rescorer" ] && [ -x "$rescorer" ] || rescorer=$(command -v rescorer) || die "rescorer is not on PATH"
  [[ $rescore_opts =~ (^|[[:space:]])--lang[[:space:]=] ]] || printf -v lang_option -- '--lang %q' "$old_lang"
  mkdir -p -- "$out_dir/log" || exit 1
  {
    printf '%q rescore "$@" %s %s' "$rescorer" "$lang_option" "${rescore_opts//$'\n'/ } --"
    printf ' %q' "$model" "$data" "$in_dir" "$out_dir"
    echo ' || exit 1'  # slurm.pl would wait for minutes on a job that ends with the status of kill -9
  } >"$out_dir/log/job.sh" || die "cannot write $out_dir/log/job.sh"
  plain_dir=$out_dir
  if [[ $out_dir == *JOB* || $out_dir == -* || $out_dir == *[!A-Za-z0-9_./+,:@%-]* ]]; then
    plain_dir=.rescorer-$$-$RANDOM
    ln -s -- "$out_dir" "$plain_dir" || die "cannot make a link to $out_dir here; choose a name with no special characters"
    trap 'rm -f "$plain_dir"' EXIT
  fi
}

# Stands in for run.pl outside a Kaldi recipe: JOB=1:n log command...
run_in_turn() {
  local jobs=${1##*:} log=$2 job status=0
  shift 2
  for ((job = 1; job <= jobs; job++)); do
    "${@/JOB/$job}" >"${log/JOB/$job}" 2>&1 || status=1
  done
  return $status
}

show_errors() {
  grep -hsi -e '^rescorer: error' -e '^Error: ' -- "$@" | sort -u | head -n 5 >&2
}

run_step() {
  local step=$1 jobs=$(($2 < nj ? $2 : nj)) log=$3 job unfinished=
  rm -f -- "$out_dir/log/$log".*.log
  $launch JOB=1:$jobs "$plain_dir/log/$log.JOB.log" \
    bash "$plain_dir/log/job.sh" --step "$step" --job JOB --of $jobs && return
  show_errors "$out_dir/log/$log".*.log
  for ((job = 1; job <= jobs; job++)); do
    grep -qs "^step $step of job $job is done" "$plain_dir/log/$log.$job.log" || unfinished="$unfinished $job"
  done
  die "step $step failed; unfinished jobs:${unfinished:- none}. See $out_dir/log/$log.*.log; a rerun redoes only those."
}

# On one machine, forked workers start once between them, and share both LMs and the data directory.
run_as_one_job() {
  local workers=$((lattice_bytes / bytes_per_worker + 1)) cores log=$out_dir/log/rescorelm.1.log
  cores=$(getconf _NPROCESSORS_ONLN 2>/dev/null) || cores=1
  [[ ! $launch =~ [[:space:]](--max-jobs-run|-tc)[[:space:]]+([1-9][0-9]*) ]] || cores=${BASH_REMATCH[2]}
  [ "$launch" != run_in_turn ] || cores=1
  local jobs_option="--jobs $((workers < cores ? workers : cores))"
  [[ ! $rescore_opts =~ (^|[[:space:]])--jobs[[:space:]=] ]] || jobs_option=
  rm -f -- "$out_dir"/log/{count,rescorelm}.*.log
  # shellcheck disable=SC2086  # two words or none
  if ! $launch JOB=1:1 "$plain_dir/log/rescorelm.JOB.log" bash "$plain_dir/log/job.sh" --step all $jobs_option; then
    show_errors "$log"
    die "rescoring failed. See $log; a rerun redoes only the unfinished lattice files."
  fi
  grep -v '^#' -- "$log" >&2
}

if [ "$stage" -le 1 ]; then
  check_inputs
  write_job_script
  launch=${cmd:-run.pl}
  [ -n "$cmd" ] || command -v run.pl >/dev/null || launch=run_in_turn
  if [[ -z $count_jobs$rescore_jobs && $launch =~ ^[[:space:]]*([^[:space:]]*/)?(run\.pl|run_in_turn)([[:space:]]|$) ]]; then
    run_as_one_job
  else
    run_step count "${count_jobs:-$((lattice_bytes / bytes_per_count_job + 1))}" count
    run_step rescore "${rescore_jobs:-$nj}" rescorelm
    bash "$plain_dir/log/job.sh" --step finish || exit 1
  fi
fi

if $skip_scoring || [ "$stage" -gt 2 ]; then
  echo "$me: not scoring, as requested"
  exit 0
fi
[ -f "$out_dir/num_jobs" ] || die "$out_dir holds no finished lattices; run with --stage 1"
kept="The lattices are in $out_dir; give --skip-scoring true to leave scoring out."
[ -x local/score.sh ] || die "local/score.sh is missing or not executable. $kept"
# shellcheck disable=SC2086  # several words
local/score.sh --cmd "${cmd:-run.pl}" $scoring_opts "$data" "$old_lang" "$out_dir" || die "local/score.sh failed. $kept"
