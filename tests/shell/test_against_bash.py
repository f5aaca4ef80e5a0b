"""The words that specgen derives equal those that real bash passes to a stub."""

import os
import subprocess

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.shell.helpers import stub_calls
from tests.support import program

STUB = 'stub() { printf \'%s\\0\' "$#" "$@"; }\nset -f\n'


def bash_calls(root, script, env=None, arguments=()):
    (root / "real.sh").write_text(STUB + script)
    command = [program("bash"), "real.sh", *arguments]
    env = {"PATH": "/usr/bin:/bin", "LC_ALL": "C.UTF-8", **(env or {})}
    done = subprocess.run(command, cwd=root, env=env, capture_output=True, text=True, timeout=20)
    assert not done.stderr, script
    fields, calls = done.stdout.split("\0")[:-1], []
    while fields:
        count = int(fields[0])
        calls.append(fields[1 : count + 1])
        fields = fields[count + 1 :]
    return calls


def formats(*templates, **fields):
    return st.builds(lambda t, **f: t % f, st.sampled_from(templates), **fields)


def some(strategy, separator, most=3, least=1):
    return st.lists(strategy, min_size=least, max_size=most).map(separator.join)


SCALAR = st.sampled_from(["A", "B", "C"])
ANY_NAME = st.sampled_from(["A", "B", "C", "UNSET", "GIVEN", "1", "4"])
PLAIN = st.sampled_from(["a", "b.c", "--flag", "k=v", "8", "x/y/z", "-", "+k", "a,b", "é"])
SPACED = st.sampled_from(["", " ", "a b", " a  b ", "x\ny", "*", "#", "a;b", "(x)", "{p,q}"])
GLOB = st.sampled_from(["a", "*/", "/*", "?", "[a-c]", "*.", "' '", "*", '"*"'])
NUMBER = st.recursive(
    st.sampled_from(["0", "1", "7", "-3", "010", "0x1f", "10#08", "N", "$N", "${#L[@]}"]),
    lambda inner: formats(
        *("%(a)s + %(b)s", "%(a)s * %(b)s", "(%(a)s) / 4 - %(b)s", "(%(a)s) %% 3", "!(%(a)s)"),
        *("(%(a)s > %(b)s ? %(a)s : %(b)s)", "%(a)s && %(b)s", "(%(a)s) ** 2", "(%(a)s << 2)"),
        a=inner,
        b=inner,
    ),
    max_leaves=4,
)
SIMPLE = formats(
    *("$%(v)s", "${%(v)s}", "${#%(v)s}", "${%(v)s#%(g)s}", "${%(v)s##%(g)s}", "${%(v)s%%%(g)s}"),
    *("${%(v)s%%%%%(g)s}", "${%(v)s//[a-c]/_}", "${%(v)s/a/zz}", "${%(v)s:1:2}", "${%(v)s: -2}"),
    *("${L[@]}", "${L[0]}", "${L[@]:1}", "${#L[@]}", "$@", "$#", "$((%(n)s))", "${N^^}"),
    v=SCALAR,
    g=GLOB,
    n=NUMBER,
).map(lambda text: text + "." if text[1:].isalpha() else text)
EXPANSION = st.recursive(
    SIMPLE,
    lambda inner: formats(
        *("${%(v)s:-%(w)s}", "${%(v)s-%(w)s}", "${%(v)s:+%(w)s}", "${%(v)s+%(w)s}"),
        *('${%(v)s:-"%(w)s"}', "${%(v)s:-a b}", "${%(v)s:-['a','b']}", '$(echo ":%(w)s")'),
        v=ANY_NAME,
        w=PLAIN | inner.filter(lambda text: "@" not in text),
    ),
    max_leaves=3,
)
PART = st.one_of(
    PLAIN,
    EXPANSION,
    SPACED.map("'{}'".format),
    some(PLAIN | SPACED | EXPANSION, "", 2).map('"{}"'.format),
    st.sampled_from(["\\ ", "\\$", '"\\"\\a"', "$'\\t'", '"${L[*]}"', "\\\nq"]),
)
WORD = some(PART, "")
WORDS = some(WORD | st.sampled_from(["{a,b}c", "n{1..3}"]), " ", 4, 0)
CONDITION = formats(
    *('[ -z "$%(v)s" ]', '[ "$%(v)s" = %(p)s ]', "[[ $%(v)s == %(g)s* ]]", "(( %(n)s ))"),
    *(
        '[ $N -lt 3 -a -n "$%(v)s" ]',
        "[[ -n ${UNSET:-} || $N -ge 2 ]]",
        "! [[ $%(v)s =~ ^[a-z]+$ ]]",
    ),
    v=SCALAR,
    p=PLAIN,
    g=GLOB,
    n=NUMBER,
)
STATEMENT = st.recursive(
    formats(
        *("%(v)s=%(w)s", "%(v)s+=%(w)s", "export %(v)s=%(w)s", "L=(%(ws)s)", "N=$((%(n)s))"),
        *("L+=(\n%(ws)s # note\n)", "stub %(ws)s", "stub %(ws)s 2>&1 last", "set -- %(ws)s"),
        *(': "${%(v)s:=d}"', "%(v)s=1 N=2", "((N++))"),
        v=SCALAR,
        w=WORD,
        ws=WORDS,
        n=NUMBER,
    ),
    lambda inner: formats(
        "if %(c)s; then %(a)s\nelse %(b)s\nfi",
        "%(c)s && { %(a)s; true; } || { %(b)s; }",
        'case "$A" in %(g)s|b) %(a)s ;; *) %(b)s ;; esac',
        "for C in %(ws)s; do %(a)s; done",
        "for ((i = 0; i < 2; i++)); do %(a)s; done",
        "f() { local B=$1; %(a)s; }; f x y z",
        "( %(a)s; stub $A )",
        a=inner.filter(lambda text: "f()" not in text and "((i" not in text),
        b=inner,
        c=CONDITION,
        g=GLOB,
        ws=some(PLAIN, " "),
    ),
    max_leaves=3,
)
PROLOGUE = "A='a b' B= C=x/y.z N=2\nL=(p 'q r' '')\n"
EPILOGUE = '\nstub "$A" $B "$C" "${L[@]}" $N "$@"\n'


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("bash")


@pytest.mark.filterwarnings("ignore:Generating overly large repr")
@settings(
    max_examples=int(os.environ.get("SPECGEN_BASH_EXAMPLES", 300)),
    phases=[Phase.generate, Phase.shrink],
)
@given(body=some(STATEMENT, "\n", 4), arguments=st.lists(PLAIN | SPACED, max_size=2), value=SPACED)
def test_generated_scripts(folder, body, arguments, value):
    script, env = PROLOGUE + body + EPILOGUE, {"GIVEN": value}
    expected = bash_calls(folder, script, env, arguments)
    assert stub_calls(folder, script, env, arguments) == {"": expected}, script


@pytest.mark.parametrize(
    "script",
    [
        "x=2 y=3; A=${A:-$(((x + y) * 2))}; B=${B:-$((x * 2))}; stub $A $B $((10#$x+1)) \\",
        "A=1 B=2\na=$A/$B-x\nstub $a",
        "declare -A m=([a]=1 [b c]=2); k='b c'; stub ${m[a]} ${m[$k]} ${#m[@]}",
        "IFS=, read -ra L <<< '0,1,,3'; stub ${#L[@]} \"${L[@]}\"",
        "read a b <<< 'x y z'; IFS=:; c=1::2; stub $a \"$b\" $c",
        "set -- --tp 4 x; while [[ $# -gt 0 ]]; do case $1 in --tp) T=$2; shift "
        "2;; *) shift;; esac; done; stub $T",
        "A=$(cat <<EOF\n--a $((1 + 1))\n  --b \\$x\nEOF\n); stub $A",
        "for i in $(seq 1 2 5); do for j in a b; do [ $j = b ] && continue 2; "
        "stub $i $j; done; done",
        "f() { [ $1 = a ] && return 1; stub in; }; f a || stub out; f b",
        'n=A; A=5; stub ${!n}; eval "B=\\$$n"; stub $B `echo c`',
        "declare -i n=2*3; n+=1; let 'm = n / 2'; stub $n $m $((-7 / 2)) $((-7 % 2)) $((2 ** 63))",
        "case b in a) stub a ;; b) stub b ;& c) stub c ;;& *) stub any ;; esac",
        "[[ v12.3 =~ ^v([0-9]+)\\.([0-9])$ ]] && stub ${BASH_REMATCH[1]} ${BASH_REMATCH[2]}",
        "L=(a b c); unset 'L[1]'; L[5]=f; L+=(g); stub ${!L[@]} ${L[-1]}; unset "
        'L; stub "${L[@]}"',
        "stub $(basename /a/b.sh .sh) $(dirname a/b/c) $(printf '%s,' a b) {01..03} {a,{b,c}}d",
        "x=Ab; stub ${x,,} ${x^^} ${x/#A/c} ${x/%b/c}; printf -v y %s-%d a 3; stub $y",
        "D=0,1,2; stub $(echo $D | tr , '\\n' | wc -l) $(tr , ' ' <<< $D | wc -w)",
        "i=0; until ((i >= 2)); do stub $((i += 1)); done",
        'E=(); stub ${E[@]+"${E[@]}"} "${E[@]:-}"; E=(\'a b\'); stub ${E[@]+"${E[@]}"}',
    ],
)
def test_idioms(tmp_path, script):
    assert stub_calls(tmp_path, script) == {"": bash_calls(tmp_path, script.removesuffix("\\"))}


def test_tildes(tmp_path):
    script = (
        'A=~/a:~/b:~; B="${U:-~/c}"; C=${U:-~/d}; L=(~/e a.b=~/f); D=~"/g"; E=~$B\n'
        'stub $A $B $C ${L[@]} $D $E ~ ~/h a.b=~/i ab=~/j +ab=~/k ab=c:~/l "ab"=~/m x~/n ~no.key'
    )
    env = {"HOME": "/h"}
    assert stub_calls(tmp_path, script, env) == {"": bash_calls(tmp_path, script, env)}
