package snowlease

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// raw sends these bytes in place of a response, and hangs up.
func (r request) raw(bytes string) {
	r.answer <- func(w http.ResponseWriter, _ *http.Request) {
		if socket, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = socket.Write([]byte(bytes))
			_ = socket.Close()
		}
	}
}

func (s *stage) nextSuffixID(ctx context.Context) (string, error) {
	return s.NextSuffixID(ctx, 1)
}

func TestAReplyThatIsCutAnywhereIsAskedForAgain(t *testing.T) {
	const whole = "HTTP/1.1 200 OK\r\ncontent-length: 7\r\nconnection: close\r\n\r\n5000001"
	s := newStage(t)
	for cut := range whole {
		call := start(background, s.nextSuffixID)
		s.expect("/v1/id?suffix=1").raw(whole[:cut])
		s.expect("/v1/id?suffix=1").raw(whole)
		call.want(t, "5000001")
	}
}

func TestAnotherServersReplyIsRefused(t *testing.T) {
	for name, bytes := range map[string]string{
		"not HTTP":     "-ERR unknown command\r\n",
		"no length":    "HTTP/1.1 200 OK\r\n\r\n500",
		"a word":       "HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nOK",
		"two values":   "HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\n1\n2",
		"a page":       "HTTP/1.1 200 OK\r\ncontent-type: text/html\r\ncontent-length: 1\r\n\r\n1",
		"a redirect":   "HTTP/1.1 302 Found\r\nlocation: /v1/id\r\ncontent-length: 0\r\n\r\n",
		"a long error": "HTTP/1.1 500 Oops\r\ncontent-length: 5000\r\n\r\n" + strings.Repeat("z", 5000),
		"too large":    "HTTP/1.1 200 OK\r\ncontent-length: 16777217\r\n\r\n1",
		"endless body": "HTTP/1.1 200 OK\r\n\r\n" + strings.Repeat("1", largestBody+1),
		"endless head": "HTTP/1.1 200 OK\r\nx: " + strings.Repeat("z", largestHead),
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t)
			call := start(background, s.nextSuffixID)
			s.expect("/v1/id?suffix=1").raw(bytes)
			problem := wantProblem(t, call.err(t), ErrRefused, "bad-reply")
			wantEqual(t, strings.Count(problem.Error(), "z") <= 200, true)
		})
	}
}

func TestBytesAfterAReplyAnswerNoLaterRequest(t *testing.T) {
	s := newStage(t)
	call := start(background, s.nextSuffixID)
	s.expect("/v1/id?suffix=1").raw(strings.Repeat("HTTP/1.1 200 OK\r\ncontent-length: 7\r\n\r\n5000001", 2))
	call.want(t, "5000001")
	call = start(background, s.nextSuffixID)
	s.expect("/v1/id?suffix=1").reply("6000001")
	call.want(t, "6000001")
}

func TestTheTimeoutIsADeadlineError(t *testing.T) {
	socket := filepath.Join(t.TempDir(), "none")
	for _, blocks := range []bool{true, false} {
		err := errorOf(New(20*time.Millisecond, WithSocket(socket), WithBlocks(blocks)).NextID(background))
		wantProblem(t, err, ErrUnavailable, "unreachable")
		wantEqual(t, errors.Is(err, context.DeadlineExceeded), true)
		wantEqual(t, strings.HasPrefix(err.Error(), "no ID from snowlease at "+socket), true)
	}
}
