package snowlease

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math/rand"
	"strconv"
	"strings"
	"time"
)

// Twitter's layout, which is a sidecar's default.
const (
	twitterLayout  = "t41 d5 w5 s12, 1 ms ticks from 2010-11-04T01:42:54.657Z"
	twitterEpochMs = 1288834974657
	sequenceBits   = 12
	workerBits     = 5
	timeShift      = sequenceBits + 2*workerBits
	idsPerTick     = 1 << sequenceBits
	// A sidecar refuses a batch that takes the layout longer than this.
	mostTicksPerBatch = 30_000

	suffixDigits  = 6
	suffixModulus = 1_000_000
	// A number of this length is taken to have a suffix.
	clearlySuffixedDigits = 23
)

type fakeIDs struct {
	last, issued int64
}

// next returns the lowest unused ID from now on with id % shards == shard.
func (f *fakeIDs) next(now time.Time, shard, shards int64) int64 {
	id := max(f.last+1, max(now.UnixMilli()-twitterEpochMs, 0)<<timeShift)
	for {
		id += (shard - id%shards + shards) % shards
		tick := id >> timeShift
		if id-tick<<timeShift < idsPerTick {
			f.last = id
			f.issued++
			return id
		}
		// The sequence has overflowed into the worker ID.
		id = (tick + 1) << timeShift
	}
}

func checkTwitterGenes(shards, count int) error {
	switch {
	case shards > idsPerTick:
		detail := fmt.Sprintf("%d shards are more than the layout's %d IDs per tick", shards, idsPerTick)
		return badRequest("bad-shards", detail, "use fewer shards, or a suffix")
	case shards > 0 && count > mostTicksPerBatch*(idsPerTick/shards):
		detail := fmt.Sprintf("%d IDs for one of %d shards take the layout over 30 seconds", count, shards)
		return badRequest("bad-count", detail, "ask for fewer")
	default:
		return nil
	}
}

func remainder(digits string, modulus int64) int64 {
	var rest uint64
	for _, digit := range []byte(digits) {
		rest = (rest*10 + uint64(digit-'0')) % uint64(modulus)
	}
	return int64(rest)
}

func decodeTwitter(text string, options decodeOptions) (decoded Decoded, ok bool) {
	if !isDigits(text) {
		return Decoded{}, false
	}
	digits := strings.TrimLeft(text, "0")
	if options.suffixed || len(digits) >= clearlySuffixedDigits {
		cut := len(digits) - suffixDigits
		if cut < 0 {
			return Decoded{}, false
		}
		digits, decoded.Suffix = digits[:cut], digits[cut:]
	}
	id, err := strconv.ParseInt("0"+digits, 10, 64)
	if err != nil {
		return Decoded{}, false
	}
	decoded.ID, decoded.Layout = strconv.FormatInt(id, 10), twitterLayout
	decoded.TimestampMs = id>>timeShift + twitterEpochMs
	decoded.Time = time.UnixMilli(decoded.TimestampMs).UTC()
	decoded.WorkerID = int(id >> sequenceBits % (1 << (2 * workerBits)))
	decoded.Datacenter, decoded.Worker = decoded.WorkerID>>workerBits, decoded.WorkerID%(1<<workerBits)
	decoded.Sequence = id % idsPerTick
	if format, fits := formatOf(text); fits && !options.suffixed {
		decoded.Note = fmt.Sprintf("read as decimal, but these digits are also an ID in %v; "+
			"for that one, name the format %[1]v", format)
	}
	if options.shards != nil {
		decoded.Shard = int(remainder(text, int64(*options.shards)))
	}
	return decoded, true
}

type fakeUUIDs struct {
	// last is the time in milliseconds, and then a counter of 12 bits.
	last uint64
}

func (f *fakeUUIDs) next(now time.Time, version UUIDVersion) string {
	const counterBits = 12
	stamp := rand.Uint64() >> 4
	if version == UUIDv7 {
		f.last = max(f.last+1, uint64(max(now.UnixMilli(), 0))<<counterBits)
		stamp = f.last
	}
	// RFC 9562 puts the version before the counter, and the variant, binary 10, after it.
	high := stamp>>counterBits<<16 | uint64(version)<<counterBits | stamp%(1<<counterBits)
	low := 0b10<<62 | rand.Uint64()>>2
	return formatUUID(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, high), low))
}

func formatUUID(b []byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func decodeUUID(text string) (Decoded, bool) {
	bare := strings.Trim(strings.TrimPrefix(strings.ToLower(text), "urn:uuid:"), "{}")
	if isUUID(bare) {
		bare = strings.ReplaceAll(bare, "-", "")
	}
	bytes, err := hex.DecodeString(bare)
	if err != nil || len(bytes) != 16 || isDigits(text) {
		return Decoded{}, false
	}
	decoded := Decoded{ID: formatUUID(bytes), Version: UUIDVersion(bytes[6] >> 4)}
	if decoded.Version == UUIDv7 {
		decoded.TimestampMs = int64(binary.BigEndian.Uint64(bytes) >> 16)
		decoded.Time = time.UnixMilli(decoded.TimestampMs).UTC()
	}
	return decoded, true
}
