// Driver lets the conformance suite use the library. clients/README.md describes its commands.
//
//	driver TIMEOUT_MS [fake]
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	snowlease "snowlease.dev/snowlease/clients/go"
)

type call func(context.Context) ([]string, error)

type record struct {
	began, ended int64
	values       []string
	err          error
}

var tickets atomic.Int64

var formats = map[string]snowlease.TextFormat{"base62": snowlease.Base62, "base32": snowlease.Base32}

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: driver TIMEOUT_MS [fake]")
	}
	var source snowlease.Source = snowlease.New(milliseconds(os.Args[1]))
	if len(os.Args) > 2 && os.Args[2] == "fake" {
		source = snowlease.NewFake()
	}
	commands, output := bufio.NewScanner(os.Stdin), bufio.NewWriter(os.Stdout)
	commands.Buffer(nil, 64<<20)
	for commands.Scan() {
		switch words := strings.Fields(commands.Text()); {
		case len(words) > 4 && words[0] == "draw":
			var calls []call
			for _, word := range words[4:] {
				calls = append(calls, parseCall(source, word))
			}
			for _, records := range draw(number(words[1]), number(words[2]), milliseconds(words[3]), calls) {
				for _, record := range records {
					fmt.Fprintln(output, record)
				}
			}
		case len(words) == 1 && words[0] == "close":
			check(source.Close())
		default:
			log.Fatalf("unknown command %q", commands.Text())
		}
		fmt.Fprintln(output, "done")
		check(output.Flush())
	}
	check(commands.Err())
}

func draw(goroutines, callsEach int, pause time.Duration, calls []call) [][]record {
	records := make([][]record, goroutines)
	var running sync.WaitGroup
	for i := range records {
		running.Add(1)
		go func(own *[]record) {
			defer running.Done()
			for made := 0; made < callsEach; made++ {
				began := tickets.Add(1)
				values, err := calls[made%len(calls)](context.Background())
				*own = append(*own, record{began, tickets.Add(1), values, err})
				if err != nil {
					return
				}
				time.Sleep(pause)
			}
		}(&records[i])
	}
	running.Wait()
	return records
}

func (r record) String() string {
	var problem *snowlease.Problem
	if !errors.As(r.err, &problem) {
		check(r.err)
		return fmt.Sprintf("%d %d %s", r.began, r.ended, strings.Join(r.values, " "))
	}
	kind := "unknown"
	switch {
	case errors.Is(r.err, snowlease.ErrRefused):
		kind = "refused"
	case errors.Is(r.err, snowlease.ErrUnavailable):
		kind = "unavailable"
	case errors.Is(r.err, snowlease.ErrSetting):
		kind = "setting"
	}
	message := strings.ReplaceAll(r.err.Error(), "\n", " ")
	return fmt.Sprintf("%d %d !%s %s %s", r.began, r.ended, kind, problem.Code, message)
}

func parseCall(source snowlease.Source, word string) call {
	name, rest, _ := strings.Cut(word, ":")
	count := 0
	if strings.HasSuffix(name, "s") {
		var digits string
		digits, rest, _ = strings.Cut(rest, ":")
		count = number(digits)
	}
	key, shards, _ := strings.Cut(rest, ":")
	sequence := source.Sequence(rest)
	return func(ctx context.Context) ([]string, error) {
		switch name {
		case "id":
			return one(source.NextID(ctx))
		case "ids":
			return many(source.NextIDs(ctx, count))
		case "text":
			return one(source.NextTextID(ctx, formats[rest]))
		case "texts":
			return source.NextTextIDs(ctx, count, formats[rest])
		case "encode":
			return one(formats[key].Encode(int64(number(shards))))
		case "read":
			parts, err := source.Decode(ctx, shards, snowlease.InFormat(formats[key]))
			return one(parts.ID, err)
		case "note":
			parts, err := source.Decode(ctx, rest)
			return one(parts.Note != "", err)
		case "gene":
			return one(source.NextGeneID(ctx, key, number(shards)))
		case "genes":
			return many(source.NextGeneIDs(ctx, key, number(shards), count))
		case "suffix":
			return one(source.NextSuffixID(ctx, rest))
		case "suffixes":
			return source.NextSuffixIDs(ctx, rest, count)
		case "value":
			return one(source.NextValue(ctx, rest))
		case "values":
			return sequence.NextBatch(ctx, count)
		case "number":
			return one(sequence.NextInt64(ctx))
		case "uuid":
			return one(source.NextUUID(ctx, snowlease.UUIDVersion(number(rest))))
		case "uuids":
			return source.NextUUIDs(ctx, count, snowlease.UUIDVersion(number(rest)))
		case "decode":
			parts, err := source.Decode(ctx, rest)
			return many([]int64{parts.TimestampMs, int64(parts.WorkerID), parts.Sequence}, err)
		default:
			return nil, fmt.Errorf("unknown call %q", word)
		}
	}
}

func one[T any](value T, err error) ([]string, error) {
	return []string{fmt.Sprint(value)}, err
}

func many(numbers []int64, err error) ([]string, error) {
	texts := make([]string, len(numbers))
	for i, number := range numbers {
		texts[i] = strconv.FormatInt(number, 10)
	}
	return texts, err
}

func number(text string) int {
	parsed, err := strconv.Atoi(text)
	check(err)
	return parsed
}

func milliseconds(text string) time.Duration {
	return time.Duration(number(text)) * time.Millisecond
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
