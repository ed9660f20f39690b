package doctor

import (
	"context"
	"errors"
	"slices"

	"github.com/xferadapterd/xfer-adapterd/internal/agent/seat"
	"github.com/xferadapterd/xfer-adapterd/internal/child/argv"
	"github.com/xferadapterd/xfer-adapterd/internal/service"
)

func (x *exam) services(ctx context.Context) {
	const check = "service"
	manager, err := service.Detect(ctx, x.User.Home, x.User.Environ)
	if errors.Is(err, service.ErrNoManager) {
		x.note(OK, check, "", "there is no service manager, so daemons run with up")
		return
	} else if err != nil {
		x.note(Warning, check, "run doctor again from a login session", "%v", err)
		return
	}
	services, err := manager.List(ctx)
	if err != nil {
		x.note(Fault, check, x.Dir.Command("service", "status"), "%v", err)
	} else if len(services) == 0 {
		x.note(OK, check, "", "none is installed")
	}
	for _, s := range services {
		if x.installed[s.Name] = s; x.Name != "" && s.Name != x.Name {
			continue
		}
		x.privacy(s)
		switch {
		case s.ExecutableGone:
			x.note(Fault, check, x.reinstall(s), "%q runs %s, which is gone", s.Name, s.Executable)
		case s.WorkDirGone:
			x.note(Fault, check, x.reinstall(s), "%q works in %s, which is gone", s.Name, s.WorkDir)
		case s.Failure != "":
			x.note(Fault, check, "correct that, then run: "+x.Dir.Command("service", "restart", "--name", s.Name), "%q has stopped: %s", s.Name, s.Failure)
		case !s.Running:
			x.note(Fault, check, x.Dir.Command("service", "restart", "--name", s.Name), "%q is installed and %s; its log is %s", s.Name, s.State, s.LogFile)
		default:
			x.note(OK, check, "", "%q runs under %s", s.Name, s.Manager)
		}
	}
}

// reinstall returns the command line that installs s again with the same options. A service runs "up" or "link
// up", and "service install" takes the same flags as those commands.
func (x *exam) reinstall(s service.Status) string {
	line := x.Dir.Command("service", "install", "--name", s.Name)
	if len(s.Args) > 0 && s.Args[0] == "up" {
		line = "xfer service install " + argv.Join(s.Args[1:]...)
	} else if len(s.Args) > 2 && s.Args[0] == "link" {
		return "xfer service install --link " + argv.Join(s.Args[2:]...)
	}
	if s.WorkDirGone {
		return line
	}
	return argv.Join("cd", s.WorkDir) + " && " + line
}

func (x *exam) hosts() {
	const check = "hooks"
	installed := x.User.InstalledHosts()
	if len(installed) == 0 {
		x.note(OK, check, "", "no agent host is set up; xfer install sets up those on this machine")
	}
	for _, host := range installed {
		fault, warnings := x.User.Check(host)
		if fault != nil {
			x.note(Fault, check, fault.Fix, "%s: %s", host, fault.Problem)
		} else if len(warnings) == 0 {
			x.note(OK, check, "", "%s is set up", host)
		}
		for _, w := range warnings {
			x.note(Warning, check, w.Fix, "%s: %s", host, w.Problem)
		}
	}
	x.splitAgents()
}

// splitAgents looks for running agents whose hooks have one name and whose MCP server has another.
func (x *exam) splitAgents() {
	seats := slices.DeleteFunc(seat.All(x.Dir), func(s *seat.Seat) bool { return !s.Occupied() })
	for _, hooks := range seats {
		for _, tools := range seats {
			sameAgent := hooks.Hooks == tools.Tools && !hooks.Shared || hooks.Host == tools.Host && hooks.Project == tools.Project && hooks.Hooks != tools.Tools
			if hooks.Server.PID == 0 && tools.Hooks.PID == 0 && hooks != tools && sameAgent {
				x.note(Warning, "hooks", "give both the same name, with: xfer install --host "+hooks.Host+" --name NAME",
					"the %s agent in %s is %q to its hooks and %q to its tools, so it is not told of new messages", hooks.Host, hooks.Project, hooks.Name, tools.Name)
			}
		}
	}
}
