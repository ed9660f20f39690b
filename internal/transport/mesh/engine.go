package mesh

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

const (
	actorType    = "xfer-instance"
	pollInterval = 20 * time.Millisecond
	// silentFor is how long a runner can go without a ping and count as live.
	silentFor = 30 * time.Second
)

// An actor is the engine's record of one name.
type actor struct {
	ID          string          `json:"actor_id"`
	Key         string          `json:"key"`
	PoolV2      string          `json:"runner_name_selector"`
	PoolV3      string          `json:"pool"`
	Connectable int64           `json:"connectable_ts"`
	Asleep      int64           `json:"sleep_ts"`
	Destroyed   int64           `json:"destroy_ts"`
	Error       json.RawMessage `json:"error"`
}

func (a actor) pool() string { return cmp.Or(a.PoolV3, a.PoolV2) }

// name returns the first part of the actor's key.
func (a actor) name() string {
	var name strings.Builder
	for i := 0; i < len(a.Key) && a.Key[i] != '/'; i++ {
		if a.Key[i] == '\\' && i+1 < len(a.Key) {
			i++
		}
		name.WriteByte(a.Key[i])
	}
	return name.String()
}

// actorKey escapes name to form an actor's key, as the REST API and the envoy socket expect it.
func actorKey(name string) string {
	return strings.NewReplacer(`\`, `\\`, `/`, `\/`).Replace(name)
}

// actors lists the actors that match filter, without the destroyed ones.
func (s *session) actors(ctx context.Context, filter url.Values) ([]actor, error) {
	filter.Set("name", actorType)
	all, _, err := listAll[actor](ctx, s, "/actors", "actors", filter)
	return slices.DeleteFunc(all, func(a actor) bool { return a.Destroyed != 0 }), err
}

// find returns the actor of name, or nil.
func (s *session) find(ctx context.Context, name string) (*actor, error) {
	found, err := s.actors(ctx, url.Values{"key": {actorKey(name)}})
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], nil
}

// wasDestroyed reports whether the engine lists the actor as destroyed. It returns false for an actor that
// the engine does not know at all, as happens after the engine loses its data.
func (s *session) wasDestroyed(ctx context.Context, id string) (bool, error) {
	var reply struct{ Actors []actor }
	_, err := s.rest(ctx, http.MethodGet, "/actors", url.Values{"actor_ids": {id}, "include_destroyed": {"true"}}, nil, &reply)
	return len(reply.Actors) > 0 && reply.Actors[0].Destroyed != 0, err
}

// command asks the engine to "sleep" or to "reschedule" an actor.
func (s *session) command(ctx context.Context, id, verb string) error {
	_, err := s.rest(ctx, http.MethodPost, "/actors/"+url.PathEscape(id)+"/"+verb, nil, []byte("{}"), nil)
	return err
}

// destroy destroys an actor, and polls until its name is free, because engine 3 responds before that.
func (s *session) destroy(ctx context.Context, a actor) error {
	if _, err := s.rest(ctx, http.MethodDelete, "/actors/"+url.PathEscape(a.ID), nil, nil, nil); err != nil {
		return err
	}
	for {
		found, err := s.find(ctx, a.name())
		if found == nil || found.ID != a.ID {
			return err
		}
		retry.Sleep(ctx, pollInterval)
	}
}

// listAll fetches every page of a listing, and returns the rows in the given JSON field. It also returns the
// engine's current time.
func listAll[Row any](ctx context.Context, s *session, path, field string, query url.Values) ([]Row, time.Time, error) {
	query.Set("limit", strconv.Itoa(s.client.pageSize))
	var all []Row
	for {
		var page map[string]json.RawMessage
		header, err := s.rest(ctx, http.MethodGet, path, query, nil, &page)
		if err != nil {
			return nil, time.Time{}, err
		}
		var rows []Row
		if json.Unmarshal(page[field], &rows) != nil {
			return nil, time.Time{}, s.notAnEngine()
		}
		all = append(all, rows...)
		var next struct{ Cursor string }
		_ = json.Unmarshal(page["pagination"], &next) // absent from a listing that has one page
		// The last page has a cursor too.
		if len(rows) < s.client.pageSize || next.Cursor == "" || next.Cursor == query.Get("cursor") {
			now, _ := http.ParseTime(header.Get("Date"))
			return all, now, nil
		}
		query.Set("cursor", next.Cursor)
	}
}

// An engine is a session that knows whether the Rivet engine is of version 2 or 3.
// The two versions differ in parts of their REST API.
type engine struct {
	*session
	v3 bool
}

func (s *session) engine(ctx context.Context) (engine, error) {
	var health struct{ Architecture string }
	_, err := s.rest(ctx, http.MethodGet, "/health", nil, nil, &health)
	// A proxy in front of the engine need not pass /health on.
	if e, ok := errors.AsType[*remoteError](err); err != nil && (!ok || e.status != http.StatusNotFound) {
		return engine{}, err
	}
	return engine{session: s, v3: health.Architecture == "v3"}, nil
}

// runners returns the keys of the live processes in pool.
func (e engine) runners(ctx context.Context, pool string) ([]string, error) {
	if e.v3 {
		return e.runnersV3(ctx, pool)
	}
	type row struct {
		Key      string `json:"envoy_key"`
		Pool     string `json:"pool_name"`
		Stopped  int64  `json:"stop_ts"`
		LastPing int64  `json:"last_ping_ts"`
	}
	rows, now, err := listAll[row](ctx, e.session, "/envoys", "envoys", url.Values{"name": {pool}})
	var keys []string
	for _, r := range rows {
		// A runner that died while the engine was down is never marked as stopped.
		if r.Pool == pool && r.Stopped == 0 && now.Sub(time.UnixMilli(r.LastPing)) < silentFor {
			keys = append(keys, r.Key)
		}
	}
	return keys, err
}

func (e engine) runnersV3(ctx context.Context, pool string) ([]string, error) {
	type row struct {
		Key                 string
		Connected, Stopping bool
	}
	rows, _, err := listAll[row](ctx, e.session, "/pools/"+url.PathEscape(pool)+"/nodes", "nodes", url.Values{})
	if errorName(err) == "pool.not_found" {
		return nil, nil
	}
	var keys []string
	for _, r := range rows {
		if r.Connected && !r.Stopping {
			keys = append(keys, r.Key)
		}
	}
	return keys, err
}

// ensurePool creates pool unless it exists.
func (e engine) ensurePool(ctx context.Context, pool string) error {
	if e.v3 {
		path := "/pools/" + url.PathEscape(pool)
		_, err := e.rest(ctx, http.MethodGet, path, nil, nil, nil)
		if errorName(err) == "pool.not_found" {
			_, err = e.rest(ctx, http.MethodPut, path, nil, []byte("{}"), nil)
		}
		return err
	}
	var existing struct {
		Configs map[string]json.RawMessage `json:"runner_configs"`
	}
	_, err := e.rest(ctx, http.MethodGet, "/runner-configs", url.Values{"runner_name": {pool}}, nil, &existing)
	if err != nil || existing.Configs[pool] != nil {
		return err
	}
	var listing struct{ Datacenters []struct{ Name string } }
	if _, err := e.rest(ctx, http.MethodGet, "/datacenters", nil, nil, &listing); err != nil {
		return err
	}
	configs := map[string]json.RawMessage{}
	for _, datacenter := range listing.Datacenters {
		configs[datacenter.Name] = json.RawMessage(`{"normal":{}}`)
	}
	body := encodingJSON.marshal(map[string]any{"datacenters": configs})
	_, err = e.rest(ctx, http.MethodPut, "/runner-configs/"+url.PathEscape(pool), nil, body, nil)
	return err
}

// ensureActor returns the actor of name, which it creates in pool if need be.
func (e engine) ensureActor(ctx context.Context, name, pool string) (actor, error) {
	poolField := "runner_name_selector"
	if e.v3 {
		poolField = "pool"
	}
	body := encodingJSON.marshal(map[string]string{"name": actorType, "key": actorKey(name), "crash_policy": "sleep", poolField: pool})
	var reply struct{ Actor actor }
	_, err := e.rest(ctx, http.MethodPut, "/actors", nil, body, &reply)
	return reply.Actor, err
}

// status returns the state in which the engine lists an actor. It ignores the runners.
func (e engine) status(a actor) string {
	var detail struct{ Message string }
	_ = json.Unmarshal(a.Error, &detail) // the error is a string or an object
	switch {
	case string(a.Error) == `"no_envoys"` || detail.Message == "no_envoys":
		return idle
	case len(a.Error) > 0 && string(a.Error) != "null":
		return crashed
	case a.Asleep != 0:
		return sleeping
	case a.Connectable != 0 || e.v3: // Engine 3 lists a running actor without its timestamps.
		return running
	}
	return pending
}
