package snowlease

import (
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The client and the fake share these checks, so a bad argument gets one error, whatever a client holds.

const (
	largestBatch       = 100_000
	longestShardKey    = 64
	longestSequenceKey = 253
	// A UUID as a URN is the longest way to write an ID, unless it is padded with zeros.
	longestID = 128
)

func checkCount(count int) error {
	if count < 1 || count > largestBatch {
		detail := fmt.Sprintf("the count %d is not from 1 to %d", count, largestBatch)
		return badRequest("bad-count", detail, "ask for a count in that range, in several calls if need be")
	}
	return nil
}

func checkShards(shards int) error {
	if shards < 1 || int64(shards) > math.MaxUint32 {
		return badRequest("bad-shards", fmt.Sprintf("there cannot be %d shards", shards), "pass the number of shards")
	}
	return nil
}

func parseShardKey(key any) (string, error) {
	text := textOf(key)
	if !isDigits(text) || len(text) > longestShardKey {
		detail := fmt.Sprintf("the shard key %s is not a whole number of 1 to %d digits", quote(key), longestShardKey)
		return "", badRequest("bad-key", detail, "pass an integer that is not negative, or a string of digits")
	}
	return text, nil
}

func parseSequenceKey(key string) (string, error) {
	key = strings.TrimSpace(key)
	if !isWord(key) || len(key) > longestSequenceKey || strings.EqualFold(key, "snowflake") {
		detail := fmt.Sprintf("%q cannot be a sequence's key, which has 1 to %d bytes of UTF-8, "+
			"has no spaces or control characters, and is not snowflake", abridge(key), longestSequenceKey)
		return "", badRequest("bad-sequence-key", detail, "use the key that `kubectl get idsequences` shows")
	}
	return key, nil
}

// parseID turns a short text into decimal, which an older sidecar reads too.
func parseID(id any, options decodeOptions) (string, error) {
	text := textOf(id)
	if text == "" || len(text) > longestID {
		return "", badID(id)
	}
	format := options.format
	if found, fits := formatOf(text); fits && format == nil && !isDigits(text) {
		format = &found
	}
	if format == nil {
		return text, nil
	}
	if options.suffixed {
		return "", badRequest("bad-id", fmt.Sprintf("an ID in %v never has a suffix", *format), "leave out Suffixed")
	}
	number, err := format.Parse(text)
	return strconv.FormatInt(number, 10), err
}

func badID(id any) *Problem {
	remedy := "pass a UUID, or an ID of this layout as an integer or a string, with Suffixed if it has a suffix"
	return badRequest("bad-id", quote(id)+" is not an ID", remedy)
}

func chooseVersion(given []UUIDVersion) (UUIDVersion, error) {
	switch {
	case len(given) == 0:
		return UUIDv7, nil
	case len(given) == 1 && (given[0] == UUIDv7 || given[0] == UUIDv4):
		return given[0], nil
	default:
		// Formatting the slice itself would move every caller's to the heap.
		detail := fmt.Sprintf("%v is not a UUID version that is served", append([]UUIDVersion(nil), given...))
		return 0, badRequest("bad-version", detail, "pass UUIDv7 or UUIDv4, or none")
	}
}

// textOf is empty for a type that is not taken. A float is not, because it may have lost digits already.
func textOf(argument any) string {
	switch value := reflect.ValueOf(argument); {
	case value.CanInt():
		return strconv.FormatInt(value.Int(), 10)
	case value.CanUint():
		return strconv.FormatUint(value.Uint(), 10)
	case value.Kind() == reflect.String:
		return strings.TrimSpace(value.String())
	}
	if _, isStringer := argument.(fmt.Stringer); isStringer {
		// Sprint survives a nil receiver.
		return strings.TrimSpace(fmt.Sprint(argument))
	}
	return ""
}

func quote(argument any) string {
	if text := textOf(argument); text != "" || reflect.ValueOf(argument).Kind() == reflect.String {
		return strconv.Quote(abridge(text))
	}
	return fmt.Sprintf("of type %T", argument)
}

func isDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

func isWord(text string) bool {
	isBreak := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	return text != "" && utf8.ValidString(text) && !strings.ContainsFunc(text, isBreak)
}
