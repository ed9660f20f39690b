package config

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// ParseDuration reads a duration above zero, in Go's form or as whole days.
func ParseDuration(text string) (time.Duration, error) {
	lower := strings.ToLower(strings.TrimSpace(text))
	d, err := time.ParseDuration(lower)
	if days, ok := strings.CutSuffix(lower, "d"); ok {
		var n uint64
		n, err = strconv.ParseUint(days, 10, 16)
		d = time.Duration(n) * 24 * time.Hour
	}
	if err != nil || d <= 0 {
		return 0, fmt.Errorf(`%q is not a duration; write a number above zero and a unit, such as "30s", "10m", "2h" or "7d"`, text)
	}
	return d, nil
}

// ParseDeadline reads a duration from now, or a time. One with no zone is local.
func ParseDeadline(text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, "2006-01-02T15:04", "2006-01-02 15:04"} {
		if t, err := time.ParseInLocation(layout, strings.TrimSpace(text), time.Local); err == nil {
			return t, nil
		}
	}
	d, err := ParseDuration(text)
	if err != nil {
		return time.Time{}, fmt.Errorf(`%q is not a deadline in the future; write a duration such as "30m", or a time such as "2027-01-31T18:00:00Z"`, text)
	}
	return now.Add(d), nil
}

// A duration demands a unit. The decoder would read a bare 30 as nanoseconds.
type duration time.Duration

func (d *duration) UnmarshalTOML(value any) error {
	text, ok := value.(string)
	if !ok {
		return fmt.Errorf(`a duration needs a unit and quotes; write "%vs" if you mean seconds`, value)
	}
	parsed, err := ParseDuration(text)
	*d = duration(parsed)
	return err
}

// A count is a whole number above zero.
type count int

func (c *count) UnmarshalTOML(value any) error {
	n, ok := value.(int64)
	if !ok || n < 1 || n > math.MaxInt32 {
		return errors.New("must be a whole number, 1 or more, with no quotes")
	}
	*c = count(n)
	return nil
}

// A list is one string or several. An empty one would read as "match nothing"
// to some and as "match anything" to others, so it is an error.
type list []string

func (l *list) UnmarshalTOML(value any) error {
	items, ok := value.([]any)
	if !ok {
		items = []any{value}
	}
	if len(items) == 0 {
		return errors.New("the list is empty; fill it in, or remove the key")
	}
	for _, item := range items {
		text, ok := item.(string)
		if !ok || text == "" {
			return errors.New(`must be a list of words in quotes, such as ["a", "b"]`)
		}
		*l = append(*l, text)
	}
	return nil
}

// A moment is a TOML date or date-time, with or without quotes.
type moment int64 // Unix milliseconds

func (m *moment) UnmarshalTOML(value any) error {
	t, ok := value.(time.Time)
	if text, quoted := value.(string); quoted {
		for _, layout := range []string{time.RFC3339, time.DateOnly} {
			if parsed, err := time.ParseInLocation(layout, text, time.Local); err == nil {
				t, ok = parsed, true
			}
		}
	}
	if !ok || t.UnixMilli() <= 0 {
		return errors.New("must be a date and time, such as 2027-01-31T18:00:00Z")
	}
	*m = moment(t.UnixMilli())
	return nil
}
