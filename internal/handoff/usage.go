package handoff

import (
	"fmt"
	"math"
	"strings"
)

// Usage is the tokens and money that a model has used for a task, as its agent reports them. A figure that
// was not reported is zero.
type Usage struct {
	// InputTokens includes cached tokens, and OutputTokens includes reasoning tokens.
	InputTokens  int64   `json:"input_tokens,omitempty"`
	OutputTokens int64   `json:"output_tokens,omitempty"`
	CostUSD      float64 `json:"cost_usd,omitempty"`
}

// Tokens returns the input and output tokens together.
func (u Usage) Tokens() int64 { return u.InputTokens + u.OutputTokens }

// Plus returns the sum of u and v. The cost is rounded to a millionth of a dollar.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.InputTokens + v.InputTokens, u.OutputTokens + v.OutputTokens, math.Round((u.CostUSD+v.CostUSD)*1e6) / 1e6}
}

// valid reports whether every figure is a non-negative number that is small enough to be summed without overflow.
func (u Usage) valid() bool {
	const most = 1e12
	return min(u.InputTokens, u.OutputTokens) >= 0 && max(u.InputTokens, u.OutputTokens) < most && u.CostUSD >= 0 && u.CostUSD < most
}

// String returns the figures that were reported, such as "3150 tokens, $0.01".
func (u Usage) String() string {
	var figures []string
	if u.Tokens() > 0 {
		figures = append(figures, fmt.Sprintf("%d tokens", u.Tokens()))
	}
	if u.CostUSD > 0 {
		figures = append(figures, fmt.Sprintf("$%.2f", u.CostUSD))
	}
	return strings.Join(figures, ", ")
}
