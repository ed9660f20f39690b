package work

import (
	"html"
	"path/filepath"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

func TestAWorkerInOneLine(t *testing.T) {
	s := newShop(t)
	s.bed.Write(".config/xfer/adapterd.toml", "[handlers.other]\nplugin = 'shell'\nconfig = { command = 'echo wrong', reply = true }")
	s.bed.Start(s.command("up", "count", "--run", "wc -w")).Await("inbox: ")
	if got := s.run("ask", "count", "Count", "--file", s.bed.Write("words", "a b c"), "--wait", "1m", "--raw"); got != "3" {
		t.Errorf("the answer is %q", got)
	}
	s.bed.Start(s.command("up", "--check", "test -f made", "dev", "--run", "sh", "--git", ".", "--setup", "touch built", "--jobs", "2")).Await("inbox: ")
	s.run("apply", s.do("test -f built; echo m >made"))
	s.want(files{"made": "m\n", "built": gittest.Gone})
	expect.Contains(t, s.failure(s.ask("Nothing", "true")), "the check (test -f made) failed")
	expect.Contains(t, s.run("up", "--check", "--name", "pi"), `up as "pi"`)
}

func TestBadWorkerFlags(t *testing.T) {
	s := newShop(t)
	s.bed.Env = append(s.bed.Env, "PATH="+filepath.Dir(testbed.Need(t, "sh"))+":"+filepath.Dir(testbed.Need(t, "git")))
	for line, want := range map[string]string{
		"--agent|claude":                "npm install -g @agentclientprotocol/claude-agent-acp",
		"--agent|Gemini":                "npm install -g @google/gemini-cli",
		"--agent|clod":                  "takes claude, codex",
		"--agent|sh|--permissions|root": `--permissions: "root" is not a choice`,
		"--run|sh|--check|make && ./t":  `write it as: "sh -c 'make && ./t'"`,
		"--run|sh|--check":              "--check: the command is empty",
		"--run|sh|--check|npn test":     `--check: "npn" is not on PATH`,
		"--run|wc|-w":                   "unknown shorthand flag",
		"--run|echo|hello":              "put a command in quotes",
		"--run|sh|--agent|sh":           "either --run or --agent",
		"--run|sh|--permissions|all":    "--permissions and --approvals are for --agent",
		"--run|sh|--jobs|0":             "--jobs must be 1 or more",
		"--run|sh|--git|" + s.bed.Home:  "is not in a git checkout",
		"--git|.":                       "add --agent NAME or --run COMMAND",
		"--check|make test":             "add --agent NAME or --run COMMAND",
		"--run|sh|--name|somebody-else": "given as both",
	} {
		for _, command := range [][]string{{"up", "dev"}, {"service", "print", "dev"}} {
			s.fails(append(command, strings.Split(line, "|")...), want)
		}
	}
}

func TestAServiceTakesTheFlags(t *testing.T) {
	s := newShop(t)
	unit := s.run("service", "print", "dev", "--format", "launchd", "--run", "sh -c 'a b'", "--git", ".", "--check", "true", "--jobs", "3")
	expect.Contains(t, html.UnescapeString(unit), "<string>--run=sh -c 'a b'</string>", "--git="+s.Dir, "<string>--check</string>", "<string>true</string>", "--jobs=3")
}

func TestAWorkerThatIsDownIsStartedAsItWas(t *testing.T) {
	s := newShop(t)
	s.bed.Up("dev", "--run", "cat").Kill()
	s.ask("Wait", "")
	expect.Contains(t, s.run("tasks", "--since", "1h"), "xfer up", "--run cat")
	s.bed.Up("dev").Await("has no worker now")
}
