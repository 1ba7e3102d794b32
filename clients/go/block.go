package snowlease

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const (
	// The steps for giving a sequence a floor wait this long for clients to drop what they hold.
	longestLife   = 10 * time.Second
	widestPadding = 64
)

// block is values that the sidecar has issued, from any route.
type block struct {
	// These never change, so a value can be printed outside its lane's lock.
	prefix string
	digits int
	// If there are texts, the runs count their positions.
	texts []string
	size  int
	life  time.Duration
	dated bool

	runs []run
	left int

	sent         instant
	fetchedAhead bool
}

type run struct {
	first, stride int64
	count         int
}

// take needs a value to be left.
func (b *block) take() value {
	head := &b.runs[0]
	taken := value{b, head.first}
	b.left--
	if head.count--; head.count == 0 {
		b.runs = b.runs[1:]
	} else {
		head.first += head.stride
	}
	return taken
}

func (b *block) peek() value {
	return value{b, b.runs[0].first}
}

// serve takes what is wanted. It needs that much to be left, and takes nothing if it refuses.
func (b *block) serve(wanted demand) outcome {
	if wanted.isBatch {
		values := make([]value, wanted.count)
		for i := range values {
			values[i] = b.take()
		}
		return outcome{many: values}
	}
	if wanted.asNumber && !b.peek().isNumber() {
		return outcome{err: notANumber(b.peek().text())}
	}
	return outcome{one: b.take()}
}

// outcome is the end of a call: one value, many, or an error.
type outcome struct {
	one  value
	many []value
	err  error
}

// value is one value of a block, before it is made a number or text.
type value struct {
	block  *block
	cursor int64
}

func (v value) text() string {
	if v.block.texts != nil {
		return v.block.texts[v.cursor]
	}
	number := strconv.FormatInt(v.cursor, 10)
	return v.block.prefix + strings.Repeat("0", max(v.block.digits-len(number), 0)) + number
}

func (v value) isNumber() bool {
	if v.block.texts != nil || v.block.digits > 0 {
		return v.block.prefix == "" && isNumber(v.text())
	}
	return v.block.prefix == ""
}

// number needs isNumber to hold.
func (v value) number() int64 {
	if v.block.texts != nil {
		number, _ := parseNumber(v.text())
		return number
	}
	return v.cursor
}

var errNotValues = errors.New("it does not hold the values that were asked for")

// parseLines reads a plain route's reply.
func parseLines(received reply, count int, accepts func(string) bool) (*block, error) {
	if kind := received.header.Get("Content-Type"); kind != "" && !strings.HasPrefix(kind, "text/plain") {
		return nil, errors.New("it is not plain text")
	}
	lines := strings.SplitN(strings.TrimSuffix(string(received.body), "\n"), "\n", count+1)
	if len(lines) != count {
		return nil, errNotValues
	}
	return blockOfTexts(lines, accepts)
}

func blockOfTexts(texts []string, accepts func(string) bool) (*block, error) {
	for _, text := range texts {
		if !accepts(text) {
			return nil, errNotValues
		}
	}
	return &block{texts: texts, size: len(texts), left: len(texts), runs: []run{{stride: 1, count: len(texts)}}}, nil
}

type writtenBlock struct {
	ValidMs *int64
	Dated   bool
	Prefix  string
	Digits  int
	Values  []string
	Runs    []struct {
		First  string
		Count  int
		Stride int64
	}
}

// parseBlock reads the block route's reply, which has from one to most values.
func parseBlock(body []byte, most int, accepts func(string) bool) (parsed *block, err error) {
	var written writtenBlock
	if json.Unmarshal(body, &written) != nil || written.ValidMs == nil || *written.ValidMs < 0 {
		return nil, errors.New("it is not a block")
	}
	switch {
	case len(written.Values) == 0 && len(written.Runs) > 0:
		parsed, err = blockOfRuns(&written, most, accepts)
	case len(written.Runs) == 0 && len(written.Values) > 0 && len(written.Values) <= most:
		parsed, err = blockOfTexts(written.Values, accepts)
	default:
		err = errNotValues
	}
	if err != nil {
		return nil, err
	}
	parsed.life = time.Duration(min(*written.ValidMs, longestLife.Milliseconds())) * time.Millisecond
	parsed.dated = written.Dated
	return parsed, nil
}

func blockOfRuns(written *writtenBlock, most int, accepts func(string) bool) (*block, error) {
	if written.Digits < 0 || written.Digits > widestPadding {
		return nil, fmt.Errorf("it pads to %d digits", written.Digits)
	}
	parsed := &block{prefix: written.Prefix, digits: written.Digits}
	highest := int64(-1)
	for _, each := range written.Runs {
		first, ok := parseNumber(each.First)
		if !ok || each.Count < 1 || each.Count > most-parsed.size {
			return nil, errNotValues
		}
		steps := int64(each.Count - 1)
		if first <= highest || steps > 0 && (each.Stride < 1 || each.Stride > (math.MaxInt64-first)/steps) {
			return nil, errors.New("its values do not increase")
		}
		highest = first + steps*each.Stride
		parsed.runs = append(parsed.runs, run{first, each.Stride, each.Count})
		parsed.size += each.Count
	}
	parsed.left = parsed.size
	if !accepts(parsed.peek().text()) {
		return nil, errNotValues
	}
	return parsed, nil
}
