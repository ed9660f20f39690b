-- The ledger, format version 3. lifecycle.go has the rules by which a task changes.
--
-- Times are Unix milliseconds, and NULL means "none". Order always comes from a
-- row's number, never from a time, because the clock can go back.
--
-- An address is NAME@ROUTE. The route is empty for this machine, so "lead@" is a local
-- name. It is "mesh" for the Mesh, "*" for a group, and otherwise the name of a link.

PRAGMA user_version = 3;

-- A task has one row, which its asker and its receiver share. If one of them is on another machine, that machine's
-- ledger has its own row for the task.
CREATE TABLE tasks (
  n             INTEGER PRIMARY KEY AUTOINCREMENT,
  id            TEXT NOT NULL,
  short_id      TEXT NOT NULL, -- the last six bytes of id
  asker         TEXT NOT NULL,
  receiver      TEXT NOT NULL, -- in a pool: the group, or the member that has leased the task
  peer          TEXT NOT NULL, -- the id of the link that the task crosses

  -- What was asked.
  verb          TEXT NOT NULL,
  summary       TEXT NOT NULL,
  parent        TEXT NOT NULL, -- the id of the Handoff that this task follows up
  thread        TEXT NOT NULL, -- the id of the conversation's first Handoff, as the asker gave it
  root          INTEGER,       -- n of the thread's first task, or NULL if this task is the first
  deadline      INTEGER,
  any_sender    INTEGER NOT NULL,
  urgent        INTEGER NOT NULL DEFAULT 0,
  once_key      TEXT,          -- a hash of ask --key; content is a hash of what was asked with it
  content       TEXT NOT NULL,
  forward_of    INTEGER,       -- n of the task that the handler forwarded_by was working on when it created this one
  forwarded_by  TEXT NOT NULL,

  -- The task's progress.
  state         TEXT NOT NULL,
  open          INTEGER NOT NULL,
  note          TEXT NOT NULL,
  created_at    INTEGER NOT NULL,
  updated_at    INTEGER NOT NULL,
  version       INTEGER NOT NULL, -- n of the task's latest event
  segment       INTEGER NOT NULL, -- segment and position locate the task in the receiver's Inbox; 0 if it is not there
  position      INTEGER NOT NULL,
  begun         INTEGER NOT NULL,
  owed_since    INTEGER,          -- n of the event with which it last became taken or working
  answer        TEXT,             -- JSON: the reply that closed it, or its open question
  cancelled_by  TEXT,             -- JSON: the label of whoever cancelled it
  unapplied     INTEGER NOT NULL, -- true if a reply has a patch that was neither applied nor landed
  landed        TEXT NOT NULL DEFAULT '', -- the commit that contains its work, once that has landed

  -- Prerequisites and retries. See plan.go.
  blocked       INTEGER NOT NULL DEFAULT 0, -- true if it waits for its prerequisites, or ended while waiting
  sequence      INTEGER NOT NULL DEFAULT 0, -- orders its thread: n of the event with which it stopped waiting, or 0
  failed_by     INTEGER,                    -- n of the prerequisite whose failure made it fail
  again         INTEGER NOT NULL DEFAULT 0, -- true if that prerequisite was retried, so this task must be asked again
  retried_as    INTEGER,
  has_work      INTEGER NOT NULL DEFAULT 0, -- true if it, or a task that it builds on, may have a patch

  -- The handler's progress through the task's conversation. See rounds.go.
  said          INTEGER NOT NULL DEFAULT 0, -- how many corrections and answers its asker has sent
  heard         INTEGER NOT NULL DEFAULT 0, -- how many of those have been given to the handler
  round         INTEGER NOT NULL DEFAULT 0,
  stage         TEXT NOT NULL DEFAULT '' CHECK (stage IN ('', 'asking', 'closing')),

  -- The usage that the task's agent has reported. 0 means that it reported no figure.
  input_tokens  INTEGER NOT NULL DEFAULT 0,
  output_tokens INTEGER NOT NULL DEFAULT 0,
  cost_usd      REAL NOT NULL DEFAULT 0,

  -- The task's pool and lease, if it was asked of a group.
  pool          TEXT NOT NULL,
  lease_ns      INTEGER NOT NULL,
  turn          INTEGER NOT NULL,
  down_since    INTEGER,
  lost_leases   TEXT,             -- JSON

  -- Bookkeeping that is still unfinished. Sync examines a task once the time in "due" has passed.
  sending       INTEGER NOT NULL,
  awaited       INTEGER NOT NULL,
  unannounced   INTEGER NOT NULL,
  tell_peer     INTEGER NOT NULL,
  due           INTEGER,

  CHECK (open = (state IN ('queued', 'delivered', 'taken', 'working', 'needs-input'))),
  CHECK (open OR state IN ('done', 'failed', 'declined', 'cancelled', 'expired')),
  CHECK (NOT sending OR state = 'queued'),
  CHECK (turn = 0 OR pool != '')
);
CREATE UNIQUE INDEX tasks_by_id       ON tasks (short_id, id, asker);
CREATE UNIQUE INDEX tasks_by_key      ON tasks (once_key) WHERE once_key IS NOT NULL;
CREATE INDEX        tasks_by_asker    ON tasks (open, asker, receiver, pool);
CREATE INDEX        tasks_by_receiver ON tasks (open, receiver, state, segment, position, owed_since, deadline);
CREATE INDEX        tasks_by_root     ON tasks (root) WHERE root IS NOT NULL;
CREATE INDEX        tasks_by_original ON tasks (forward_of) WHERE forward_of IS NOT NULL;
CREATE INDEX        tasks_by_pool     ON tasks (pool, turn, blocked, urgent) WHERE open AND pool != '';
CREATE INDEX        tasks_by_urgency  ON tasks (receiver, segment, position) WHERE open AND urgent;
CREATE INDEX        tasks_to_repeat   ON tasks (again) WHERE again;
CREATE INDEX        tasks_by_work     ON tasks (updated_at) WHERE unapplied;
CREATE INDEX        tasks_by_failure  ON tasks (updated_at) WHERE state IN ('failed', 'declined', 'expired');
CREATE INDEX        tasks_by_question ON tasks (receiver) WHERE open AND stage = 'asking';
CREATE INDEX        tasks_by_due      ON tasks (due) WHERE due IS NOT NULL;

-- Every change to a task adds an event. The commands thread, log and top read the events.
CREATE TABLE events (
  n         INTEGER PRIMARY KEY AUTOINCREMENT,
  task      INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
  at        INTEGER NOT NULL,
  -- The task's state, receiver and note after the change.
  state     TEXT NOT NULL,
  receiver  TEXT NOT NULL,
  note      TEXT NOT NULL,
  news      INTEGER NOT NULL, -- true if the log command shows the event
  cause     TEXT,             -- the id of the Handoff that caused the change
  stored    INTEGER NOT NULL, -- the Inbox segment that holds that Handoff, or 0
  message   TEXT              -- JSON: that Handoff, if it is part of the conversation
);
CREATE INDEX events_by_task  ON events (task);
CREATE INDEX events_by_cause ON events (cause) WHERE cause IS NOT NULL;

-- Mail that is held for later. The Handoff itself and its label are in a file, so
-- they survive the loss of this database.
CREATE TABLE held (
  n             INTEGER PRIMARY KEY AUTOINCREMENT,
  id            TEXT NOT NULL,
  file          TEXT NOT NULL UNIQUE,
  size          INTEGER NOT NULL,
  kind          TEXT NOT NULL,
  recipient     TEXT NOT NULL,
  task          INTEGER REFERENCES tasks ON DELETE SET NULL, -- the task that this mail opens, or is about

  -- queue is the group, name or link whose queue the mail is in. waits_for is the condition that releases it:
  --   member    a member of the group is free
  --   receiver  the name's daemon can reach the recipient
  --   link      the link is connected to the machine "peer"
  --   tasks     all of its task's prerequisites are done; it then joins one of the other queues
  --   inbox     nothing: the next Sync stores it in the recipient's Inbox
  waits_for     TEXT NOT NULL CHECK (waits_for IN ('member', 'receiver', 'link', 'tasks', 'inbox')),
  queue         TEXT NOT NULL,
  peer          TEXT NOT NULL,
  overtakes     INTEGER NOT NULL, -- true if it withdraws a task, and so does not wait behind other mail
  parked        INTEGER NOT NULL DEFAULT 0, -- true if it is not for the machine that is connected now
  queued_at     INTEGER NOT NULL,
  until         INTEGER,
  awaited_until INTEGER,          -- until this time, its sender waits for the result of the first attempt

  state         TEXT NOT NULL CHECK (state IN ('waiting', 'delivered', 'withdrawn', 'expired', 'refused', 'unknown')),
  attempt       TEXT,             -- JSON: the result of the latest attempt
  ended_at      INTEGER,
  CHECK ((state = 'waiting') = (ended_at IS NULL))
);
CREATE INDEX held_by_queue ON held (waits_for, queue, state, size);
CREATE INDEX held_in_order ON held (waits_for, queue, recipient, overtakes) WHERE state = 'waiting' AND NOT parked;
CREATE INDEX held_by_task  ON held (task) WHERE task IS NOT NULL;

-- How much of each name's Inbox has been read into the tables above.
CREATE TABLE inboxes (name TEXT PRIMARY KEY, cursor TEXT NOT NULL) WITHOUT ROWID;

-- How many of a pool's tasks a member has failed in a row, and the time of its last failure.
CREATE TABLE failures (pool TEXT, member TEXT, count INTEGER NOT NULL, at INTEGER NOT NULL, PRIMARY KEY (pool, member)) WITHOUT ROWID;

-- When each name's daemons ran. stopped_at stays NULL if the daemon is killed.
CREATE TABLE runs (name TEXT, started_at INTEGER, stopped_at INTEGER, PRIMARY KEY (name, started_at)) WITHOUT ROWID;

-- A request of a worker's agent for its owner's approval. The row is deleted when the agent stops waiting.
CREATE TABLE approvals (
  n       INTEGER PRIMARY KEY,
  id      TEXT NOT NULL UNIQUE,
  task    INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
  name    TEXT NOT NULL, -- the name of the daemon that waits
  run     INTEGER NOT NULL, -- when that daemon started
  text    TEXT NOT NULL,
  granted INTEGER        -- NULL until the owner decides
);
CREATE INDEX approvals_by_task ON approvals (task);

-- How many tokens each handler used on its most recent day of use. day is a local date.
CREATE TABLE spending (name TEXT, handler TEXT, day TEXT NOT NULL, tokens INTEGER NOT NULL, PRIMARY KEY (name, handler)) WITHOUT ROWID;

-- Why a name is not beginning any task for now. The reason is shown as the note of each task
-- that waits for that name.
CREATE TABLE delays (receiver TEXT PRIMARY KEY, note TEXT NOT NULL, until INTEGER NOT NULL) WITHOUT ROWID;

-- A task is held until all of its prerequisites are done. The rows are kept afterwards, because they also record
-- which tasks' work it builds on.
CREATE TABLE prerequisites (
  task         INTEGER REFERENCES tasks ON DELETE CASCADE,
  prerequisite INTEGER REFERENCES tasks ON DELETE CASCADE,
  met          INTEGER NOT NULL,
  PRIMARY KEY (task, prerequisite)
) WITHOUT ROWID;
CREATE INDEX prerequisites_unmet   ON prerequisites (task) WHERE NOT met;
CREATE INDEX prerequisites_reverse ON prerequisites (prerequisite);
