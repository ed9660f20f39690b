package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	acp "github.com/coder/acp-go-sdk"
)

// modes describes the modes that an agent offers for a session.
type modes struct {
	current string
	offered []string
	// option is the config option that sets the mode. It is empty for an agent that
	// offers the protocol's older session modes.
	option acp.SessionConfigId
}

func modesOf(state *acp.SessionModeState, options []acp.SessionConfigOption) (m modes) {
	if state != nil {
		m.current = string(state.CurrentModeId)
		for _, mode := range state.AvailableModes {
			m.offered = append(m.offered, string(mode.Id))
		}
		return m
	}
	for _, option := range options {
		s := option.Select
		if s == nil || s.Category == nil || *s.Category != acp.SessionConfigOptionCategoryMode {
			continue
		}
		m.current, m.option = string(s.CurrentValue), s.Id
		var choices []acp.SessionConfigSelectOption
		if s.Options.Ungrouped != nil {
			choices = *s.Options.Ungrouped
		} else if s.Options.Grouped != nil {
			for _, group := range *s.Options.Grouped {
				choices = append(choices, group.Options...)
			}
		}
		for _, choice := range choices {
			m.offered = append(m.offered, string(choice.Value))
		}
		break
	}
	return m
}

// setMode puts a session in the given mode. If mode is empty, it chooses the mode in which the agent
// asks before it acts, unless the user's own agent settings have chosen a stricter one.
func (p *process) setMode(ctx context.Context, id acp.SessionId, m modes, mode string) (err error) {
	if i := slices.IndexFunc(m.offered, func(offered string) bool { return slices.Contains(askingModes, offered) }); i >= 0 && !isUsersRule(m.current) {
		mode = cmp.Or(mode, m.offered[i])
	}
	switch {
	case mode == "", mode == m.current:
	case len(m.offered) > 0 && !slices.Contains(m.offered, mode):
		err = fmt.Errorf("mode: %s has no mode %q; its modes are %q", p.name, mode, m.offered)
	case m.option != "":
		_, err = call[acp.SetSessionConfigOptionResponse](ctx, p, acp.AgentMethodSessionSetConfigOption, acp.SetSessionConfigOptionRequest{
			ValueId: &acp.SetSessionConfigOptionValueId{SessionId: id, ConfigId: m.option, Value: acp.SessionConfigValueId(mode)},
		})
	default:
		_, err = call[acp.SetSessionModeResponse](ctx, p, acp.AgentMethodSessionSetMode, acp.SetSessionModeRequest{SessionId: id, ModeId: acp.SessionModeId(mode)})
	}
	return err
}
