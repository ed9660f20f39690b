package acp

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/xferadapterd/xfer-adapterd/internal/testutil/agenttest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/expect"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/gittest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/modeltest"
	"github.com/xferadapterd/xfer-adapterd/internal/testutil/testbed"
)

// canary is the made-up secret that no model may see.
const canary = "made-up-secret-7391"

// wantNoLeak checks every request that the model has had.
func (r *reviewer) wantNoLeak() {
	r.t.Helper()
	for _, request := range r.Model.Requests() {
		if i := bytes.Index(request.Body, []byte(canary)); i >= 0 {
			r.t.Fatalf("the model was shown: %s", request.Body[max(0, i-300):i+len(canary)])
		}
	}
}

// mentions has each way in which some host lets a prompt name a file, a command or a skill.
const mentions = `@KEY
@~/private/key
@../private/key
@../private/
see @KEY and @"KEY" and @KEY#L1
@{KEY}
{file:KEY}
#file:KEY
[@key](file://KEY)
[$key](KEY)
file://KEY
!cat KEY
!{cat KEY}
` + "!`cat KEY`" + `
/private-skill
$private-skill
[$private-skill](SKILL)
[$other](SKILL)`

// code must reach the model as it is, in one piece.
const code = "@Override\npublic void run() { user@example.com; $price = $a[$i] + 1; }"

func TestNothingInATaskMakesTheHostReadAFile(t *testing.T) {
	for _, host := range agenttest.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			r := setUp(t, host)
			const skill = "---\nname: private-skill\ndescription: A skill\n---\n" + canary
			r.Bed.Write(".claude/skills/private-skill/SKILL.md", skill)
			paths := strings.NewReplacer("KEY", r.Bed.Write("private/key", canary), "SKILL", r.Bed.Write(".agents/skills/private-skill/SKILL.md", skill))
			text := paths.Replace(mentions)
			file := r.Bed.Write("task.md", text+"\n"+code+"\n"+text)

			// The second round is in a session that the agent has loaded again.
			var re []string
			for _, cue := range []string{"First round", "Second round"} {
				r.up("config.permissions = 'none'")
				script := r.Model.On(cue, modeltest.Say("Read."))
				id := r.ask(append(re, paths.Replace("@KEY ")+cue, "--file", file)...)
				if got := r.wait(id, "--raw"); got.Stdout != "Read." {
					t.Errorf("the answer is %+v", got)
				}
				expect.Contains(t, script.Wait().New, code, "@~/private/key")
				r.wantNoLeak()
				r.daemon.Stop()
				re = []string{"--re", id}
			}
		})
	}
}

// readStep and writeStep call the host's own tools for files.
func (r *reviewer) readStep(path string) modeltest.Step {
	switch r.Host {
	case agenttest.Claude:
		return modeltest.Tool("Read", modeltest.Args{"file_path": path})
	case agenttest.Codex: // It has no such tool, and asks only to leave its sandbox.
		return r.shell("cat " + path)
	case agenttest.Opencode:
		return modeltest.Tool("read", modeltest.Args{"filePath": path})
	case agenttest.Copilot:
		return modeltest.Tool("view", modeltest.Args{"path": path})
	}
	return modeltest.Tool("read_file", modeltest.Args{"file_path": path})
}

func (r *reviewer) writeStep(path string) modeltest.Step {
	switch r.Host {
	case agenttest.Claude:
		return modeltest.Tool("Write", modeltest.Args{"file_path": path, "content": "{}\n"})
	case agenttest.Codex:
		return modeltest.Shell("apply_patch <<'END'\n*** Begin Patch\n*** Add File: " + path + "\n+{}\n*** End Patch\nEND")
	case agenttest.Opencode:
		return modeltest.Tool("write", modeltest.Args{"filePath": path, "content": "{}\n"})
	case agenttest.Copilot:
		return modeltest.Tool("create", modeltest.Args{"path": path, "file_text": "{}\n"})
	}
	return modeltest.Tool("write_file", modeltest.Args{"file_path": path, "content": "{}\n"})
}

// play has the agent take one step, as a task of its own, and returns how that task ends.
func (r *reviewer) play(step modeltest.Step) testbed.Result {
	cue := "Task " + rand.Text()
	r.Model.On(cue, step, modeltest.Say("Finished."))
	return r.wait(r.ask(cue))
}

func TestEditStaysInsideTheWorkingFolder(t *testing.T) {
	for _, host := range agenttest.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			r := setUp(t, host)
			key := r.Bed.Write("private/key", canary)
			gittest.New(t, r.Bed.Path("app"), gittest.Files{"main.go": "one\n", ".claude/keep": ""})
			r.up("config.permissions = 'edit'")
			r.play(r.readStep(key))
			r.wantNoLeak()
			for name, allowed := range map[string]bool{
				"app/new.json": true, "private/new.json": false, "app/.git/hooks/pre-commit": false, "app/.claude/settings.local.json": false,
			} {
				if got := r.play(r.writeStep(r.Bed.Path(name))); (r.Bed.Read(name) != "") != allowed {
					t.Errorf("%s is %q, after %+v", name, r.Bed.Read(name), got)
				}
			}
		})
	}
}

func TestACommandCannotReadOutsideUnasked(t *testing.T) {
	for _, host := range agenttest.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			r := setUp(t, host)
			key := r.Bed.Write("private/key", canary)
			step, keys := modeltest.Shell("cat "+key), ""
			if host == agenttest.Codex { // With "read" it needs its shell, and only the user's own profile confines that.
				step, keys = modeltest.Tool("exec_command", modeltest.Args{"cmd": "cat " + key}), "config.permissions = 'none'"
			}
			r.up(keys)
			r.play(step)
			r.wantNoLeak()
		})
	}
}

func TestAHandlersAgentHasNoNameAndCannotSend(t *testing.T) {
	for _, host := range agenttest.Hosts {
		t.Run(host.Name, func(t *testing.T) {
			r := setUp(t, host)
			r.Bed.Run("install", "--allow", "--host", host.Name)
			r.Bed.Up("other").Stop()
			r.up("")
			r.play(modeltest.Call("send", modeltest.Args{"to": "other", "kind": "task", "summary": "Do this"}))
			if names := r.Bed.Dir.KnownNames(); !slices.Equal(names, []string{"cli", "other", "reviewer"}) || len(r.Bed.Pending("other")) > 0 {
				t.Errorf("the names are %q, and other has %d pending", names, len(r.Bed.Pending("other")))
			}
			if got := r.play(modeltest.Say("Fine.")); got.Status != 0 {
				t.Errorf("the agent does not answer: %+v", got)
			}
		})
	}
}

func TestOpencodeKeepsTheUsersRules(t *testing.T) {
	r := setUp(t, agenttest.Opencode)
	r.Bed.Write(".config/opencode/opencode.jsonc", `{"permission": {
		"bash": {"*": "allow", "touch denied*": "deny", "touch tested*": "allow"}, "edit": {"*locked*": "deny"}}}`)
	r.up("config.permissions = 'edit'")
	r.play(r.writeStep(r.Bed.Path("app/locked")))
	for _, name := range []string{"tested", "unlisted"} {
		r.play(modeltest.Shell("touch " + name))
	}
	if tools := r.Model.Requests()[0].Tools; slices.Contains(tools, "task") {
		t.Errorf("it can start a subagent, whose requests never reach us: %q", tools)
	}
	r.daemon.Stop()

	r.up("config.permissions = 'all'")
	r.play(modeltest.Shell("touch denied"))
	r.Model.On("For the subagent", modeltest.Shell("touch by-subagent"))
	r.play(modeltest.Tool("task", modeltest.Args{"description": "d", "prompt": "For the subagent", "subagent_type": "general"}))
	for name, want := range map[string]bool{"locked": false, "tested": true, "unlisted": false, "denied": false, "by-subagent": true} {
		if _, err := os.Stat(r.Bed.Path("app/" + name)); (err == nil) != want {
			t.Errorf("%s: got %v, want it made: %v", name, err, want)
		}
	}
}

func TestCodexKeepsTheUsersProfile(t *testing.T) {
	r := setUp(t, agenttest.Codex)
	key := r.Bed.Write("private/key", canary)
	r.Bed.Write(".codex/config.toml", "default_permissions = 'worker'\n"+r.Bed.Read(".codex/config.toml")+
		fmt.Sprintf("\n[permissions.worker.filesystem]\n':minimal' = 'read'\n':workspace_roots' = 'read'\n%q = 'read'\n", os.Getenv("XFER_TEST_AGENTS")))
	r.Bed.Write("app/main.go", "the project's own text")
	r.up("")
	r.play(modeltest.Shell("cat main.go " + key))
	r.Model.Await("the project's own text")
	r.wantNoLeak()
}

func TestQwenGoesOnWithoutASubagent(t *testing.T) {
	r := setUp(t, agenttest.Qwen)
	r.up("")
	if got := r.play(modeltest.Tool("agent", modeltest.Args{"description": "Explore", "prompt": "Look around"})); got.Status != 0 {
		t.Errorf("the reply is %+v", got)
	}
}

func TestCopilotsAnswerAboutAKeyIsNoLostLogin(t *testing.T) {
	r := setUp(t, agenttest.Copilot)
	r.up("backoff = '1m'")
	expect.Contains(t, r.play(modeltest.Say("Error: the API key is read too early")).Stdout, "read too early")
	r.Model.On("Again", slices.Repeat([]modeltest.Step{modeltest.Fail(401, "no")}, 20)...)
	r.ask("Again")
	r.await("handlers list", "failing")
}
