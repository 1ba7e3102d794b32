package snowlease

import (
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

// scheme says where one kind of value comes from, and what it looks like.
type scheme struct {
	// one is a whole route. The others lack only the count.
	one, many, block string
	// accepts keeps another server's "OK" from being handed out as a value.
	accepts func(text string) bool
}

var snowflakes = scheme{one: "/v1/id", many: "/v1/ids?count=", block: "/v1/block?count=", accepts: isNumber}

func uuidScheme(version UUIDVersion) scheme {
	return scheme{
		one:     fmt.Sprintf("/v1/uuid?version=%d", version),
		many:    fmt.Sprintf("/v1/uuid?version=%d&count=", version),
		block:   fmt.Sprintf("/v1/block?uuid=%d&count=", version),
		accepts: isUUID,
	}
}

func sequenceScheme(key string) scheme {
	// A key has no spaces, so this form suits a path too.
	key = url.QueryEscape(key)
	return scheme{
		one:     "/v1/sequences/" + key + "/next",
		many:    "/v1/sequences/" + key + "/next?count=",
		block:   "/v1/block?sequence=" + key + "&count=",
		accepts: func(text string) bool { return isWord(text) && strings.ContainsAny(text, "0123456789") },
	}
}

// shardedScheme has no blocks.
func shardedScheme(query string, accepts func(string) bool) scheme {
	return scheme{one: "/v1/id?" + query, many: "/v1/ids?" + query + "&count=", accepts: accepts}
}

// demand is what a call asks for.
type demand struct {
	count   int
	isBatch bool
	// asNumber is only for one value of a sequence.
	asNumber bool
}

var (
	oneValue  = demand{count: 1}
	oneNumber = demand{count: 1, asNumber: true}
)

func batchOf(count int) demand {
	return demand{count: count, isBatch: true}
}

// plainRequest returns a route that gives exactly what is wanted, and a reader that leaves it in into.
func (s *scheme) plainRequest(wanted demand, into **block) (string, reader) {
	route := s.one
	if wanted.isBatch {
		route = s.many + strconv.Itoa(wanted.count)
	}
	return route, func(received reply) (err error) {
		*into, err = parseLines(received, wanted.count, s.accepts)
		return err
	}
}

// blockRequest returns a route that gives up to count values, and a reader that leaves them in into.
func (s *scheme) blockRequest(count int, integers bool, into **block) (string, reader) {
	route := s.block + strconv.Itoa(count)
	if integers {
		route += "&integers=true"
	}
	return route, func(received reply) (err error) {
		*into, err = parseBlock(received.body, count, s.accepts)
		return err
	}
}

// parseNumber takes only text that the number prints as, so two texts never give one number.
func parseNumber(text string) (int64, bool) {
	number, err := strconv.ParseInt(text, 10, 64)
	return number, err == nil && (text[0] >= '1' || text == "0")
}

func isNumber(text string) bool {
	_, ok := parseNumber(text)
	return ok
}

func isUUID(text string) bool {
	const shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
	if len(text) != len(shape) {
		return false
	}
	for i, c := range []byte(text) {
		isHex := '0' <= c && c <= '9' || 'a' <= c && c <= 'f'
		if shape[i] == 'x' && !isHex || shape[i] == '-' && c != '-' {
			return false
		}
	}
	return true
}
