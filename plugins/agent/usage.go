package agent

import (
	"cmp"
	"encoding/json"
	"sync"

	acp "github.com/coder/acp-go-sdk"

	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// This file turns the figures that agents report into the usage of one round. The protocol does not
// define what the figures cover, so each rule here comes from measuring the real agent.

// A meter adds up the usage of a round.
type meter struct {
	mu     sync.Mutex
	tokens sdk.Usage
	// sessionCost is the latest cost of the whole session, or 0.
	sessionCost float64
}

func (m *meter) add(u sdk.Usage) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.tokens.InputTokens += u.InputTokens
	m.tokens.OutputTokens += u.OutputTokens
}

// update records any usage figures in u. Qwen Code reports the tokens of each model call in the metadata
// of an empty message chunk.
func (m *meter) update(agent string, u acp.SessionUpdate) {
	var call acp.Usage
	if chunk := u.AgentMessageChunk; chunk != nil && agent == qwenCode && json.Unmarshal(chunk.Meta["usage"], &call) == nil {
		m.add(tokensOf(call))
	}
	if update := u.UsageUpdate; update != nil && update.Cost != nil && update.Cost.Currency == "USD" {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.sessionCost = update.Cost.Amount
	}
}

// usage returns the round's usage. *counted is the part of the session's cost that earlier rounds have
// reported; usage updates it.
func (m *meter) usage(counted *float64) sdk.Usage {
	m.mu.Lock()
	defer m.mu.Unlock()
	u := m.tokens
	if m.sessionCost > 0 {
		if u.CostUSD = m.sessionCost; m.sessionCost >= *counted { // Otherwise the agent has reset its total.
			u.CostUSD -= *counted
		}
		*counted = m.sessionCost
	}
	return u
}

// usageOfTurn returns the tokens that a turn used, according to the response to its prompt. For an agent
// that reports running totals, *counted holds the previous total, and usageOfTurn updates it.
func usageOfTurn(agent string, resp acp.PromptResponse, counted *sdk.Usage) (u sdk.Usage) {
	// opencode reports only the last model call of a turn, which may be a small part of the total. Qwen
	// Code's tokens are counted by meter.update.
	if resp.Usage == nil || agent == openCode || agent == qwenCode {
		return u
	}
	switch u = tokensOf(*resp.Usage); agent {
	case copilot: // It counts from the start of its process.
		u, *counted = sdk.Usage{InputTokens: max(0, u.InputTokens-counted.InputTokens), OutputTokens: max(0, u.OutputTokens-counted.OutputTokens)}, u
	case claudeCode: // Only its per-model figures include subagents and compaction.
		var quota struct {
			Models []struct {
				Count struct{ TotalTokens, OutputTokens int64 } `json:"token_count"`
			} `json:"model_usage"`
		}
		var all sdk.Usage
		_ = json.Unmarshal(resp.Meta["quota"], &quota) // Older releases of Claude Code send none.
		for _, model := range quota.Models {
			all.InputTokens += model.Count.TotalTokens - model.Count.OutputTokens
			all.OutputTokens += model.Count.OutputTokens
		}
		if all.InputTokens >= u.InputTokens && all.OutputTokens >= u.OutputTokens {
			u = all
		}
	}
	return u
}

// tokensOf counts cached tokens as input, and reasoning tokens as output. Some agents already include
// them in those two figures and some do not. Comparing with TotalTokens shows which is the case.
func tokensOf(u acp.Usage) sdk.Usage {
	of := func(n *int64) int64 { return *cmp.Or(n, new(int64)) }
	cached, thought := of(u.CachedReadTokens)+of(u.CachedWriteTokens), of(u.ThoughtTokens)
	tokens := sdk.Usage{InputTokens: u.InputTokens, OutputTokens: u.OutputTokens}
	switch u.TotalTokens - u.InputTokens - u.OutputTokens {
	case cached + thought:
		tokens.InputTokens, tokens.OutputTokens = u.InputTokens+cached, u.OutputTokens+thought
	case cached:
		tokens.InputTokens += cached
	case thought:
		tokens.OutputTokens += thought
	}
	return tokens
}
