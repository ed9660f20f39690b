package webhook

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"sort"
	"strings"

	"github.com/xferadapterd/xfer-adapterd/internal/inert"
	"github.com/xferadapterd/xfer-adapterd/sdk"
)

// The maximum length of a message for each service, in bytes. Slack and Discord count characters, and a
// text never has more characters than bytes.
const (
	slackLimit   = 4000 // Slack splits a longer one into several
	discordLimit = 2000 // Discord refuses a longer one
	ntfyLimit    = 4000 // at 4,096, ntfy makes it an attachment
)

// zeroWidth is put inside markup, so that a service does not recognise it.
const zeroWidth = "\u200B"

// A format is a way to write a Handoff as a request.
type format struct {
	body        func(sdk.Handoff) ([]byte, error)
	contentType string
	userAgent   string // if the service asks for a certain form
	query       string // added to the URL
	// chat is true for a chat service. From such a service, a 404 means that the webhook was deleted,
	// and a 429 is a rate limit on the whole channel.
	chat bool
}

var formats = map[string]format{
	"record": {body: record, contentType: "application/json"},
	"slack":  {body: slack, contentType: "application/json", chat: true},
	"ntfy":   {body: ntfy, contentType: "text/plain; charset=utf-8", chat: true},
	"discord": {
		body: discord, contentType: "application/json", chat: true,
		userAgent: "DiscordBot (https://github.com/xferadapterd/xfer-adapterd, 1)",
		query:     "wait=true", // Otherwise a message that was not saved gets a 2xx too.
	},
}

// record returns h's Inbox line. If h has attachments, it returns the record in the form that commands
// print, and adds each file's content in base64, which any receiver can decode.
func record(h sdk.Handoff) ([]byte, error) {
	if len(h.Attachments) == 0 {
		return h.Record, nil
	}
	type file struct {
		Name string `json:"name"`
		Size int64  `json:"size"`
		Data []byte `json:"base64"`
	}
	var files []file
	for _, a := range h.Attachments {
		data, err := os.ReadFile(a.Path)
		if err != nil {
			return nil, err
		}
		files = append(files, file{a.Name, a.Size, data})
	}
	posted := map[string]json.RawMessage{}
	_ = json.Unmarshal(h.JSON(), &posted) // It is an object.
	posted["attachments"], _ = json.Marshal(files)
	return json.Marshal(posted)
}

// slack formats h for Slack. It escapes &, < and >, which Slack uses for mentions and links. Services
// that copy Slack's API also treat a bare @name as a mention, so slack puts a zero-width space after the
// @.
func slack(h sdk.Handoff) ([]byte, error) {
	entities := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")
	atName := regexp.MustCompile(`@([\pL\pN_])`)
	escape := func(s string) string { return atName.ReplaceAllString(entities.Replace(s), "@"+zeroWidth+"$1") }
	return json.Marshal(struct {
		Text        string `json:"text"`
		Markdown    bool   `json:"mrkdwn"`
		UnfurlLinks bool   `json:"unfurl_links"`
		UnfurlMedia bool   `json:"unfurl_media"`
	}{Text: message(h, slackLimit, escape)})
}

// discord formats h for Discord. It puts the message in a code block, where Markdown is not interpreted,
// and disables all mentions.
func discord(h sdk.Handoff) ([]byte, error) {
	const opening, closing = "```\n", "\n```"
	escape := strings.NewReplacer("`", "`"+zeroWidth).Replace
	type mentions struct {
		Parse []string `json:"parse"`
	}
	return json.Marshal(struct {
		Content  string   `json:"content"`
		Mentions mentions `json:"allowed_mentions"`
	}{opening + message(h, discordLimit-len(opening+closing), escape) + closing, mentions{Parse: []string{}}})
}

// ntfy formats h for ntfy. No escaping is needed, because ntfy treats the body as plain text, and takes
// its options from headers.
func ntfy(h sdk.Handoff) ([]byte, error) {
	return []byte(message(h, ntfyLimit, func(s string) string { return s })), nil
}

// message formats h for a person to read: first the label, then the sender's text. The result has been
// passed through escape, and is at most limit bytes.
func message(h sdk.Handoff, limit int, escape func(string) string) string {
	label := fmt.Sprintf("UNVERIFIED %s, claiming to be from %q", h.Kind, inert.Short(h.Sender.Claimed, 64))
	if name, ok := h.Sender.Verified(); ok {
		label = fmt.Sprintf("Verified %s from %s (%s)", h.Kind, inert.Short(name, 64), h.Sender.Method)
	}
	text := strings.TrimSpace(h.Summary + "\n\n" + cmp.Or(h.Body[:min(len(h.Body), 2*limit)], h.DocumentError))
	if len(h.Attachments) > 0 {
		label += ", with " + inert.Count(len(h.Attachments), "attachment") + ","
	}
	// Start each line of the sender's text with a bar, so that the text cannot imitate a label.
	text = fmt.Sprintf("%s to %s\n| id %s\n| %s", label, inert.Short(h.To, 64), inert.Short(h.ID, 40),
		strings.ReplaceAll(inert.Text(text), "\n", "\n| "))
	if whole := escape(text); len(whole) <= limit {
		return whole
	}
	const mark = "\n(cut short; the whole message is in the Inbox)"
	// The text is cut before it is escaped, so that no escape is cut in two.
	cutAt := func(n int) string { return escape(strings.ToValidUTF8(text[:n], "")) + mark }
	tooLong := sort.Search(min(len(text), limit), func(n int) bool { return len(cutAt(n)) > limit })
	return cutAt(tooLong - 1)
}
