package snowlease

import (
	"encoding/json"
	"fmt"
	"math/rand"
	"slices"
	"testing"
)

// randomBlock returns a block as the sidecar writes it, and its values.
func randomBlock(random *rand.Rand) (body []byte, values []string) {
	prefix, digits := []string{"", "SO2026", "é-"}[random.Intn(3)], random.Intn(12)
	var runs []map[string]any
	for next := random.Int63n(1 << (1 + random.Intn(62))); len(runs) == 0 || random.Intn(3) > 0; {
		count, stride := 1+random.Intn(20), 1+random.Int63n(1<<random.Intn(23))
		runs = append(runs, map[string]any{"first": fmt.Sprint(next), "count": count, "stride": stride})
		for i := 0; i < count; i++ {
			values = append(values, fmt.Sprintf("%s%0*d", prefix, digits, next))
			next += stride
		}
	}
	written := map[string]any{"validMs": 100, "prefix": prefix, "digits": digits, "runs": runs, "later": []int{1}}
	if random.Intn(4) == 0 {
		written = map[string]any{"validMs": 100, "values": values}
	}
	return must(json.Marshal(written)), values
}

func textsOf(b *block) []string {
	return must(manyOf(b.serve(batchOf(b.size)), value.text))
}

func TestABlockGivesExactlyItsValues(t *testing.T) {
	for seed := int64(0); seed < 2000; seed++ {
		body, values := randomBlock(rand.New(rand.NewSource(seed)))
		parsed, err := parseBlock(body, len(values), isWord)
		if err != nil || !slices.Equal(textsOf(parsed), values) {
			t.Fatalf("seed %d: %s: %v", seed, body, err)
		}
		if _, err := parseBlock(body, len(values)-1, isWord); err == nil {
			t.Fatalf("seed %d: more values than were asked for were taken", seed)
		}
	}
}

func TestDamagedRunsNeverGiveAValueTwice(t *testing.T) {
	accepted := 0
	for seed := int64(0); seed < 10_000; seed++ {
		random := rand.New(rand.NewSource(seed))
		body, _ := randomBlock(random)
		body[random.Intn(len(body))] = `0019-"{}[],e`[random.Intn(12)]
		parsed, err := parseBlock(body, 1000, isWord)
		if err != nil || parsed.texts != nil {
			continue
		}
		accepted++
		for last := int64(-1); parsed.left > 0; {
			next := parsed.take().cursor
			if next <= last {
				t.Fatalf("seed %d: %s gives %d after %d", seed, body, next, last)
			}
			last = next
		}
	}
	wantEqual(t, accepted > 100, true)
}

func TestWhatIsNoBlockOfIDsIsRefused(t *testing.T) {
	for _, body := range []string{
		``, `null`, `{}`, `{"validMs":1}`, `{"values":["1"]}`, `{"validMs":-1,"values":["1"]}`,
		`{"validMs":1,"values":["x"]}`, `{"validMs":1,"values":["-1"]}`, `{"validMs":1,"values":[null]}`,
		`{"validMs":1,"runs":[{"first":"1","count":0,"stride":1}]}`,
		`{"validMs":1,"runs":[{"first":"1","count":2}]}`,
		`{"validMs":1,"runs":[{"first":"9223372036854775807","count":2,"stride":1}]}`,
		`{"validMs":1,"runs":[{"first":"1","count":2,"stride":1},{"first":"2","count":1,"stride":1}]}`,
		`{"validMs":1,"prefix":"A","runs":[{"first":"1","count":1,"stride":1}]}`,
		`{"validMs":1,"digits":2000000000,"runs":[{"first":"1","count":1,"stride":1}]}`,
	} {
		if _, err := parseBlock([]byte(body), 10, isNumber); err == nil {
			t.Errorf("%s was taken", body)
		}
	}
}

func TestNoBlockOutlivesTheWaitForAFloor(t *testing.T) {
	parsed := must(parseBlock([]byte(`{"validMs":9223372036854775807,"values":["1"]}`), 1, isNumber))
	wantEqual(t, parsed.life, longestLife)
}

func TestAPaddedValueIsNoNumberInARunOrAList(t *testing.T) {
	for _, body := range []string{
		`{"validMs":1,"prefix":"","digits":6,"runs":[{"first":"42","count":1,"stride":1}]}`,
		`{"validMs":1,"values":["000042"]}`,
	} {
		held := must(parseBlock([]byte(body), 1, isWord))
		wantProblem(t, held.serve(oneNumber).err, ErrRefused, codeWrongShape)
		wantEqual(t, held.serve(oneValue).one.text(), "000042")
	}
}
