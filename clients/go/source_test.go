package snowlease

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand"
	"strings"
	"sync"
	"testing"
	"time"
)

func onEverySource(t *testing.T, test func(*testing.T, Source)) {
	t.Run("blocks", func(t *testing.T) { test(t, realClient(t)) })
	t.Run("no blocks", func(t *testing.T) { test(t, realClient(t, WithBlocks(false))) })
	t.Run("fake", func(t *testing.T) { test(t, NewFake()) })
}

func errorsOfEveryDraw(ctx context.Context, s Source) []error {
	return []error{
		errorOf(s.NextID(ctx)), errorOf(s.NextIDs(ctx, 2)),
		errorOf(s.NextGeneID(ctx, 1, 2)), errorOf(s.NextGeneIDs(ctx, 1, 2, 2)),
		errorOf(s.NextSuffixID(ctx, 1)), errorOf(s.NextSuffixIDs(ctx, 1, 2)),
		errorOf(s.NextUUID(ctx)), errorOf(s.NextUUIDs(ctx, 2, UUIDv4)),
		errorOf(s.NextValue(ctx, "orders")), errorOf(s.Sequence("orders").NextInt64(ctx)),
		errorOf(s.Sequence("orders").NextBatch(ctx, 2)), errorOf(s.Decode(ctx, 1)),
	}
}

func TestEveryCallHeedsItsContext(t *testing.T) {
	onEverySource(t, func(t *testing.T, s Source) {
		var none context.Context
		wantEqual(t, errors.Join(errorsOfEveryDraw(none, s)...), nil)
		ctx, cancel := context.WithCancel(background)
		cancel()
		for _, err := range append(errorsOfEveryDraw(ctx, s), errorOf(s.Status(ctx))) {
			wantProblem(t, err, ErrUnavailable, "unreachable")
			wantEqual(t, errors.Is(err, context.Canceled), true)
		}
	})
}

func TestAShardKeyMayBeOfManyTypes(t *testing.T) {
	type userID int32
	good := []any{10086, uint64(10086), userID(10086), " 0010086\n", json.Number("10086"), big.NewInt(10086)}
	bad := []any{nil, -1, 1.0, "", "1&shards=2", "٣", strings.Repeat("1", 65), (*big.Int)(nil), (*time.Time)(nil)}
	onEverySource(t, func(t *testing.T, s Source) {
		for _, key := range good {
			wantEqual(t, must(s.NextGeneID(background, key, 1000))%1000, 86)
			wantEqual(t, strings.HasSuffix(must(s.NextSuffixID(background, key)), "010086"), true)
		}
		for _, key := range bad {
			wantProblem(t, errorOf(s.NextGeneID(background, key, 16)), ErrRefused, "bad-key")
			wantProblem(t, errorOf(s.NextSuffixIDs(background, key, 2)), ErrRefused, "bad-key")
		}
	})
}

func TestBadArgumentsAreRefusedAlike(t *testing.T) {
	onEverySource(t, func(t *testing.T, s Source) {
		refused := func(code string, errs ...error) {
			t.Helper()
			for _, err := range errs {
				wantEqual(t, wantProblem(t, err, ErrRefused, code).Status, 400)
			}
		}
		ctx := background
		for _, count := range []int{0, -1, 100_001, math.MaxInt} {
			refused("bad-count", errorOf(s.NextIDs(ctx, count)), errorOf(s.NextGeneIDs(ctx, 1, 2, count)),
				errorOf(s.NextSuffixIDs(ctx, 1, count)), errorOf(s.NextUUIDs(ctx, count)),
				errorOf(s.Sequence("orders").NextBatch(ctx, count)))
		}
		refused("bad-count", errorOf(s.NextGeneIDs(ctx, 1, 4096, 100_000)))
		for _, shards := range []int{0, -1, 4097, math.MaxInt} {
			refused("bad-shards", errorOf(s.NextGeneID(ctx, 1, shards)))
		}
		for _, key := range []string{"", " ", "a b", "a\r\nb", "\xff", "Snowflake", strings.Repeat("k", 254)} {
			refused("bad-sequence-key", errorOf(s.NextValue(ctx, key)))
		}
		refused("bad-version", errorOf(s.NextUUID(ctx, 5)), errorOf(s.NextUUIDs(ctx, 1, UUIDv4, UUIDv7)))
		refused("bad-shards", errorOf(s.Decode(ctx, 1, Shards(0))))
		for _, id := range []any{nil, "", -1, "../status", "1 HTTP/1.1", uint64(math.MaxUint64)} {
			refused("bad-id", errorOf(s.Decode(ctx, id)))
		}
	})
}

func TestSpacesAroundAKeyNameTheSameSequence(t *testing.T) {
	onEverySource(t, func(t *testing.T, s Source) {
		plain, spaced := s.Sequence("orders"), s.Sequence(" orders\n")
		for i, last := 0, int64(0); i < 500; i++ {
			next := must([]Sequence{plain, spaced}[i%2].NextInt64(background))
			wantEqual(t, next > last, true)
			last = next
		}
	})
}

func TestStatus(t *testing.T) {
	onEverySource(t, func(t *testing.T, s Source) {
		must(s.NextIDs(background, 3))
		status := must(s.Status(background))
		wantEqual(t, status.Ready, true)
		wantEqual(t, status.State, "serving")
		wantEqual(t, *status.WorkerID, 0)
		wantEqual(t, status.IDsIssued >= 3, true)
		wantEqual(t, json.Valid(status.Raw), true)
	})
}

func TestTheFakeDecodesAsTheSidecarDoes(t *testing.T) {
	client, fake := realClient(t), NewFake()
	for seed := int64(0); seed < 1000; seed++ {
		random := rand.New(rand.NewSource(seed))
		uuid := must(fake.NextUUID(background, []UUIDVersion{UUIDv4, UUIDv7}[random.Intn(2)]))
		digits := fmt.Sprintf("%d%d", random.Int63(), random.Int63())
		id := []string{
			digits[:1+random.Intn(len(digits))], "00" + digits[:18], must(fake.NextSuffixID(background, seed)),
			uuid, "{" + strings.ToUpper(uuid) + "}", strings.ReplaceAll(uuid, "-", ""), "urn:uuid:" + uuid, uuid[1:],
		}[random.Intn(8)]
		options := []DecodeOption{Shards(1 + random.Intn(5000)), Suffixed(), nil}[random.Intn(2) : 1+random.Intn(3)]

		want, wantErr := client.Decode(background, id, options...)
		got, err := fake.Decode(background, id, options...)
		if got != want || (err == nil) != (wantErr == nil) {
			t.Fatalf("seed %d, %s: got %+v, %v; want %+v, %v", seed, id, got, err, want, wantErr)
		}
	}
}

func drawIDs(ctx context.Context, from Source, count int) ([]int64, error) {
	if count > 1 {
		return from.NextIDs(ctx, count)
	}
	id, err := from.NextID(ctx)
	if err != nil {
		return nil, err
	}
	return []int64{id}, nil
}

func TestOrderHoldsWhileOthersCancelAndClose(t *testing.T) {
	client := realClient(t)
	var (
		mutex   sync.Mutex
		highest int64
		seen    = map[int64]bool{}
		running sync.WaitGroup
	)
	draw := func(ctx context.Context, count int) error {
		mutex.Lock()
		floor := highest
		mutex.Unlock()
		ids, err := drawIDs(ctx, client, count)
		mutex.Lock()
		defer mutex.Unlock()
		for _, id := range ids {
			if id <= floor || seen[id] {
				t.Errorf("%d is repeated, or below %d", id, floor)
			}
			highest, seen[id] = max(highest, id), true
		}
		return err
	}
	for seed := int64(0); seed < 8; seed++ {
		running.Add(1)
		go func(random *rand.Rand) {
			defer running.Done()
			for i := 0; i < 3000; i++ {
				count := max(1, random.Intn(500)-490)
				if random.Intn(500) == 0 {
					_ = client.Close()
				}
				ctx, cancel := context.WithTimeout(background, time.Duration(random.Intn(200))*time.Microsecond)
				if err := draw(ctx, count); err != nil && !errors.Is(err, context.DeadlineExceeded) {
					t.Error(err)
				}
				cancel()
				if err := draw(background, count); err != nil {
					t.Error(err)
				}
			}
		}(rand.New(rand.NewSource(seed)))
	}
	running.Wait()
}
