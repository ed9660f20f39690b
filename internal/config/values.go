package config

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// units maps each singular spelling of a duration unit to its length.
var units = map[string]time.Duration{
	"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond,
	"s": time.Second, "sec": time.Second, "second": time.Second,
	"m": time.Minute, "min": time.Minute, "minute": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hour": time.Hour,
	"d": day, "day": day, "w": 7 * day, "week": 7 * day,
}

const day = 24 * time.Hour

// ParseDuration reads a duration above zero, such as 30s, 10min, 1d12h or 2 weeks.
func ParseDuration(text string) (time.Duration, error) {
	var total float64
	for rest := strings.ToLower(strings.TrimSpace(text)); rest != ""; {
		afterNumber := strings.TrimLeft(rest, "+0123456789.")
		afterUnit := strings.TrimLeftFunc(strings.TrimSpace(afterNumber), unicode.IsLetter)
		word := strings.TrimSpace(strings.TrimSuffix(afterNumber, afterUnit))
		if len(word) > 2 {
			word = strings.TrimSuffix(word, "s")
		}
		number, err := strconv.ParseFloat(strings.TrimSuffix(rest, afterNumber), 64)
		if err != nil || units[word] == 0 {
			total = 0
			break
		}
		total += number * float64(units[word])
		rest = strings.TrimSpace(afterUnit)
	}
	if total < 1 || total >= math.MaxInt64 {
		return 0, fmt.Errorf(`%q is not a duration; write a number above zero and a unit, such as "30s", "10m", "2h" or "7d"`, text)
	}
	return time.Duration(math.Round(total)), nil
}

// ParseTime reads a date and time. A date alone means the start of that day, and a time with no zone is local.
func ParseTime(text string) (t time.Time, ok bool) {
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, "2006-01-02T15:04", "2006-01-02 15:04", time.DateOnly} {
		if t, err := time.ParseInLocation(layout, strings.TrimSpace(text), time.Local); err == nil {
			return t, true
		}
	}
	return t, false
}

// ParseDeadline reads a duration that counts from now, or a time in the future. A date alone
// means the end of that day.
func ParseDeadline(text string, now time.Time) (time.Time, error) {
	if d, err := ParseDuration(text); err == nil {
		return now.Add(d), nil
	}
	t, ok := ParseTime(text)
	if !ok {
		return t, fmt.Errorf(`%q is not a deadline in the future; write a duration such as "30m", or a time such as "2027-01-31T18:00:00Z"`, text)
	}
	if !strings.Contains(text, ":") {
		t = t.AddDate(0, 0, 1)
	}
	if t.Before(now) {
		return t, fmt.Errorf("the deadline %s has passed; give a later time, or a duration such as 30m", t.Format(time.RFC3339))
	}
	return t, nil
}

// A duration is a TOML value that must have a unit. The default decoder would read a bare 30 as nanoseconds.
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

// A list is one string or an array of strings. An empty array is an error, because some users would take it to mean
// "match nothing" and others "match anything".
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
		t, ok = ParseTime(text)
	}
	if !ok || t.UnixMilli() <= 0 {
		return errors.New("must be a date and time, such as 2027-01-31T18:00:00Z")
	}
	*m = moment(t.UnixMilli())
	return nil
}
