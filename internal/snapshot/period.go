package snapshot

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// MaxPeriod is the longest period, a leap year.
const MaxPeriod = 366 * day

const day = 24 * time.Hour

var periodUnits = []struct {
	suffix string
	length time.Duration
}{{"d", day}, {"h", time.Hour}, {"m", time.Minute}, {"s", time.Second}, {"ms", time.Millisecond}}

var periodSyntax = regexp.MustCompile(`^(?:(\d+)d)?(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?(?:(\d+)ms)?$`)

var (
	errPeriodSyntax = errors.New("write whole numbers with the units d, h, m, s and ms, largest first, such as 500ms, 1m30s or 1d")
	errPeriodRange  = errors.New("use a length from 1ms to 366d")
)

// ParsePeriod reads a length of time such as 1m30s or 1d.
func ParsePeriod(text string) (time.Duration, error) {
	amounts := periodSyntax.FindStringSubmatch(text)
	if text == "" || amounts == nil {
		return 0, errPeriodSyntax
	}
	var total time.Duration
	for i, unit := range periodUnits {
		if amounts[i+1] == "" {
			continue
		}
		amount, err := strconv.ParseInt(amounts[i+1], 10, 64)
		if err != nil || amount > int64(MaxPeriod/unit.length) {
			return 0, errPeriodRange
		}
		total += time.Duration(amount) * unit.length
	}
	if total == 0 || total > MaxPeriod {
		return 0, errPeriodRange
	}
	return total, nil
}

// FormatPeriod writes a period in the shortest form that ParsePeriod reads.
func FormatPeriod(period time.Duration) string {
	var text strings.Builder
	for _, unit := range periodUnits {
		if period >= unit.length {
			text.WriteString(strconv.FormatInt(int64(period/unit.length), 10) + unit.suffix)
			period %= unit.length
		}
	}
	return text.String()
}
