package snowlease

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"testing"
	"time"
)

// patience is only reached by a test that fails.
const patience = 20 * time.Second

var background = context.Background()

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error {
	return err
}

func wantEqual[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func wantProblem(t *testing.T, err, kind error, code string) *Problem {
	t.Helper()
	var problem *Problem
	if !errors.As(err, &problem) || problem.Code != code {
		t.Fatalf("got %v, want the code %s", err, code)
	}
	for _, each := range []error{ErrRefused, ErrUnavailable, ErrSetting} {
		if errors.Is(err, each) != (each == kind) {
			t.Fatalf("%v: want only the kind %q", err, kind)
		}
	}
	return problem
}

func waitUntil(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never happened: %s", what)
		}
	}
}

func waitForLane(t *testing.T, l *lane, what string, holds func() bool) {
	t.Helper()
	waitUntil(t, what, func() bool {
		l.mutex.Lock()
		defer l.mutex.Unlock()
		return holds()
	})
}

func waitForQueue(t *testing.T, l *lane, length int) {
	t.Helper()
	waitForLane(t, l, "the callers wait", func() bool { return l.singles.Len()+l.batches.Len() == length })
}

func realClient(t *testing.T, options ...Option) *Client {
	if os.Getenv("SNOWLEASE_TEST_URL") == "" {
		t.Skip("run this under tests/with-sidecar")
	}
	client := New(DefaultTimeout, options...)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// stage is a client whose clocks and replies the test decides, for races that a real sidecar gives only by chance.
type stage struct {
	*Client
	t               *testing.T
	requests        chan request
	monotonic, wall atomic.Int64
}

type request struct {
	route     string
	answer    chan http.HandlerFunc
	abandoned <-chan struct{}
}

func newStage(t *testing.T) *stage {
	s := &stage{t: t, requests: make(chan request, 100)}
	over := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked := request{r.RequestURI, make(chan http.HandlerFunc, 1), r.Context().Done()}
		select {
		case s.requests <- asked:
		case <-over:
		}
		select {
		case answer := <-asked.answer:
			answer(w, r)
		case <-over:
		}
	}))
	s.Client = newClient(must(resolveSettings(2*patience, []Option{WithURL(server.URL), WithBlocks(true)})), clock{
		monotonic: func() time.Duration { return time.Duration(s.monotonic.Load()) },
		wall:      func() time.Duration { return time.Duration(s.wall.Load()) },
	})
	t.Cleanup(func() {
		close(over)
		server.Close()
		_ = s.Close()
	})
	return s
}

func (s *stage) expect(route string) request {
	s.t.Helper()
	asked := receive(s.t, s.requests)
	wantEqual(s.t, asked.route, route)
	return asked
}

func (r request) reply(body string) {
	r.answer <- func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
}

func (r request) block(first, count, validMs int) {
	r.reply(fmt.Sprintf(`{"validMs":%d,"runs":[{"first":"%d","count":%d,"stride":1}]}`, validMs, first, count))
}

func (r request) problem(status int, code, retryAfter string) {
	r.answer <- func(w http.ResponseWriter, _ *http.Request) {
		if retryAfter != "" {
			w.Header().Set("Retry-After", retryAfter)
		}
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"code":%q,"detail":"the cause","remedy":"the remedy"}`, code)
	}
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case received := <-from:
		return received
	case <-time.After(patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

type result[T any] struct {
	value T
	err   error
}

type pending[T any] chan result[T]

func start[T any](ctx context.Context, call func(context.Context) (T, error)) pending[T] {
	ended := make(pending[T], 1)
	go func() {
		value, err := call(ctx)
		ended <- result[T]{value, err}
	}()
	return ended
}

func (p pending[T]) want(t *testing.T, printed string) {
	t.Helper()
	ended := receive(t, p)
	if ended.err != nil {
		t.Fatal(ended.err)
	}
	wantEqual(t, fmt.Sprint(ended.value), printed)
}

func (p pending[T]) err(t *testing.T) error {
	t.Helper()
	return receive(t, p).err
}

// seemBusy has the lane's next request ask for count values.
func seemBusy(l *lane, count int) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.stock.recent, l.stock.used, l.stock.threwAway = 0, 4*count, false
	l.stock.since = l.stock.clock.monotonic()
}

// holdIDs leaves the client with a block of 1 to count, of which it has used the first.
func (s *stage) holdIDs(count int) {
	s.t.Helper()
	seemBusy(s.ids, count)
	call := start(background, s.NextID)
	s.expect(fmt.Sprint("/v1/block?count=", count)).block(1, count, 100)
	call.want(s.t, "1")
}
