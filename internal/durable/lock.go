package durable

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/xferadapterd/xfer-adapterd/internal/retry"
)

// ErrLocked means that someone else has the lock. [TryLock] returns it. A wait that times out returns an error
// that wraps it, and that names the holder if possible.
var ErrLocked = errors.New("locked by another process")

// These limit how long to wait for a lock. A holder needs its lock for a few syncs at most, unless the holder is
// suspended at that moment. The limit for a file is longer, because the holder of a file's lock may itself be
// waiting for a directory's lock.
const (
	dirPatience  = 5 * time.Second
	filePatience = 10 * time.Second
)

// A Lock is an exclusive advisory lock on a file or directory. The kernel
// releases it when its process ends, however that happens.
type Lock struct {
	fd   int // not an os.File, for speed: the Inbox is locked before every ack
	path string
}

// LockDir locks an existing directory. It waits for up to five seconds.
func LockDir(dir string) (*Lock, error) { return LockDirWithin(dir, dirPatience) }

// LockDirWithin is like [LockDir], and waits for up to limit.
func LockDirWithin(dir string, limit time.Duration) (*Lock, error) {
	return await(dir, os.O_RDONLY|syscall.O_DIRECTORY, limit)
}

// LockFile locks path, which it creates if need be. It waits for up to ten seconds.
func LockFile(path string) (*Lock, error) {
	return await(path, os.O_RDONLY|os.O_CREATE, filePatience)
}

// LockSigned is like [LockFile], but waits for up to limit. It writes our pid into the file if it can, so that a
// waiting process can name the holder on any operating system.
func LockSigned(path string, limit time.Duration) (*Lock, error) {
	lock, err := await(path, os.O_RDWR|os.O_CREATE, limit)
	if _, unwritable := errors.AsType[*fs.PathError](err); unwritable {
		return await(path, os.O_RDONLY, limit)
	}
	if err == nil {
		_, _ = syscall.Pwrite(lock.fd, fmt.Appendf(nil, "%-10d", os.Getpid()), 0)
	}
	return lock, err
}

// LockForLongWork is like [LockFile], for work that can take any length of time. The holder updates the file's
// modification time every second, and a waiter keeps waiting for as long as that time changes.
func LockForLongWork(path string) (unlock func(), err error) {
	for {
		before := touchedAt(path)
		lock, err := LockFile(path)
		if err == nil {
			return lock.keepTouching(), nil
		}
		if !errors.Is(err, ErrLocked) || touchedAt(path).Equal(before) {
			return nil, err
		}
		waits.Lock()
		waits.path = "" // The holder is making progress, so let await wait again.
		waits.Unlock()
	}
}

func touchedAt(path string) time.Time {
	info, err := os.Lstat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

func (l *Lock) keepTouching() (unlock func()) {
	ticker, done := time.NewTicker(time.Second), make(chan struct{})
	go func() {
		for {
			select {
			case now := <-ticker.C:
				_ = os.Chtimes(l.path, time.Time{}, now) // at worst a waiter gives up
			case <-done:
				return
			}
		}
	}()
	return func() {
		close(done)
		l.Unlock()
	}
}

// TryLock is like [LockFile], but returns [ErrLocked] instead of waiting.
func TryLock(path string) (*Lock, error) { return acquire(path, os.O_RDONLY|os.O_CREATE) }

// IsLocked reports whether the lock at path is held. If the lock is free, IsLocked holds it for a moment.
func IsLocked(path string) bool {
	lock, err := acquire(path, os.O_RDONLY)
	if err == nil {
		lock.Unlock()
	}
	return errors.Is(err, ErrLocked)
}

// waits is what this process remembers about waiting for locks.
var waits struct {
	sync.Mutex
	// If limited is true, left is the total time that all further waits may take.
	limited bool
	left    time.Duration
	// failure is the error of the last wait that timed out. path is its lock, and at is when it ended.
	failure error
	path    string
	at      time.Time
}

// LimitWaits limits the total time that this process waits for locks. Hooks use it, because they must not delay
// their agent host.
func LimitWaits(total time.Duration) {
	waits.Lock()
	defer waits.Unlock()
	waits.limited, waits.left = true, total
}

// await polls, because a blocking flock cannot be given a time limit. The pauses stay
// short, because a busy daemon leaves the lock free only for moments.
func await(path string, flag int, limit time.Duration) (*Lock, error) {
	lock, err := acquire(path, flag)
	if !errors.Is(err, ErrLocked) {
		return lock, err
	}
	waits.Lock()
	if waits.limited {
		limit = min(limit, waits.left)
	}
	// If a wait for this lock has just timed out, fail at once. Otherwise each later step of the same command
	// would wait again.
	repeated, earlier := waits.path == path && time.Since(waits.at) < time.Second, waits.failure
	waits.Unlock()
	if repeated {
		return nil, earlier
	}
	began, pause := time.Now(), retry.Backoff{First: 50 * time.Microsecond, Last: time.Millisecond}
	for late := false; !late && errors.Is(err, ErrLocked); {
		time.Sleep(pause.Next())
		late = time.Since(began) > limit
		lock, err = acquire(path, flag)
	}
	waits.Lock()
	defer waits.Unlock()
	waits.left -= time.Since(began)
	if errors.Is(err, ErrLocked) {
		err = stillLocked(path, max(limit, 0))
		waits.failure, waits.path, waits.at = err, path, time.Now()
	}
	return lock, err
}

func stillLocked(path string, waited time.Duration) error {
	signature, _ := os.ReadFile(path)
	signer, _ := strconv.Atoi(strings.TrimSpace(string(signature)))
	if pid := cmp.Or(holder(path), signer); pid > 0 {
		return fmt.Errorf("%s is still %w (pid %d) after %v; if that is suspended, resume it with: kill -CONT %[3]d", path, ErrLocked, pid, waited)
	}
	return fmt.Errorf("%s is still %w after %v; find it with lsof, and resume or end it", path, ErrLocked, waited)
}

func acquire(path string, flag int) (*Lock, error) {
	for {
		fd, err := syscall.Open(path, flag|syscall.O_CLOEXEC|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0o600)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		if err != nil {
			return nil, &fs.PathError{Op: "open", Path: path, Err: err}
		}
		lock := &Lock{fd: fd, path: path}
		err = syscall.Flock(fd, syscall.LOCK_EX|syscall.LOCK_NB)
		// The previous owner may have removed the file since we opened it.
		if err == nil && lock.Intact() {
			return lock, nil
		}
		syscall.Close(fd)
		if errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, ErrLocked
		}
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
		}
	}
}

// Intact reports whether the locked file is still the one at its path.
func (l *Lock) Intact() bool {
	var held, current syscall.Stat_t
	return syscall.Fstat(l.fd, &held) == nil && syscall.Stat(l.path, &current) == nil && held.Dev == current.Dev && held.Ino == current.Ino
}

// Share returns a copy of the lock's descriptor for a child process to inherit. If this process is killed, the
// lock then lasts until that child has ended. The caller must close the file.
func (l *Lock) Share() (*os.File, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Dup(l.fd)
	if err != nil {
		return nil, err
	}
	syscall.CloseOnExec(fd)
	return os.NewFile(uintptr(fd), l.path), nil
}

// Unlock releases the lock.
func (l *Lock) Unlock() {
	// Unlock explicitly. After a plain close, a child that is between fork and exec would still hold the lock.
	_ = syscall.Flock(l.fd, syscall.LOCK_UN)
	syscall.Close(l.fd)
	l.fd = -1
}

// Remove deletes the locked file and releases the lock.
func (l *Lock) Remove() {
	if l.Intact() {
		os.Remove(l.path)
	}
	l.Unlock()
}
