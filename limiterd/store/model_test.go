package store

import (
	"math/big"
	"slices"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

// The model says what the script must answer, in the plainest way: it keeps every charge
// apart, packs nothing, and counts in unbounded integers. Times are microseconds.

const (
	second = int64(1e6)
	// A provisional charge may be corrected until the era after its own has ended.
	era         = 300 * second
	slotHold    = 10 * second
	longestWait = int64(1) << 50
)

type dated struct{ at, amount int64 }

// rule is one tier of a limit, as one sidecar asks for it at one time.
type rule struct {
	*snapshot.Limit
	count, burst, period int64
	holder               uint64
	now                  int64
}

// meter is an algorithm over one key.
type meter interface {
	// advance lets time pass, and is called before each of the others.
	advance(r rule)
	wait(r rule, cost int64) int64
	charge(r rule, cost int64)
	settle(r rule, s wire.Settlement, open bool)
	usage(r rule) (used, reset int64)
}

type fixedModel struct{ start, used, leased int64 }

func (m *fixedModel) lease(r rule, size int64) wire.Code {
	if m.used == 0 || m.leased+size > r.LeasePool || r.count-m.used-size < 10*r.LeasePool {
		return wire.Over
	}
	m.used, m.leased = m.used+size, m.leased+size
	return wire.Fits
}

func (m *fixedModel) advance(r rule) {
	if r.now >= m.start+r.period {
		*m = fixedModel{}
	}
}

func (m *fixedModel) wait(r rule, cost int64) int64 {
	switch {
	case m.used+cost <= r.count:
		return 0
	case m.start == 0:
		return r.period
	}
	return m.start + r.period - r.now
}

func (m *fixedModel) charge(r rule, cost int64) {
	if m.start == 0 {
		m.start = r.now
	}
	m.used += cost
}

func (m *fixedModel) settle(r rule, s wire.Settlement, _ bool) {
	if s.Amount > s.Reserved {
		m.charge(r, s.Amount-s.Reserved)
	} else if m.start != 0 && s.Receipt >= m.start {
		m.used, m.leased = m.used-(s.Reserved-s.Amount), max(m.leased-s.Reserved, 0)
	}
}

func (m *fixedModel) usage(r rule) (int64, int64) { return m.used, max(m.start+r.period-r.now, 0) }

type slidingModel struct{ log []dated }

func (m *slidingModel) advance(r rule) {
	m.log = slices.DeleteFunc(m.log, func(c dated) bool { return c.at+r.period <= r.now || c.amount == 0 })
}

func (m *slidingModel) wait(r rule, cost int64) int64 {
	used, _ := m.usage(r)
	if used+cost <= r.count {
		return 0
	}
	for _, c := range m.log {
		used -= c.amount
		if used+cost <= r.count {
			return c.at + r.period - r.now
		}
	}
	return r.period
}

func (m *slidingModel) charge(r rule, cost int64) { m.log = append(m.log, dated{r.now, cost}) }

func (m *slidingModel) settle(r rule, s wire.Settlement, _ bool) {
	if s.Amount > s.Reserved {
		m.charge(r, s.Amount-s.Reserved)
	} else if i := slices.Index(m.log, dated{s.Receipt, s.Reserved}); i >= 0 {
		m.log[i].amount = s.Amount
	}
}

func (m *slidingModel) usage(r rule) (used, reset int64) {
	for _, c := range m.log {
		used, reset = used+c.amount, c.at+r.period-r.now
	}
	return used, reset
}

// bucketModel keeps its debt in tokens times the period, of which rate drain each microsecond.
type bucketModel struct {
	debt     big.Int
	at, rate int64
	// open are the key's provisional charges, which take room and do not drain.
	open func() int64
}

func product(a, b int64) *big.Int { return new(big.Int).Mul(big.NewInt(a), big.NewInt(b)) }

func roundedUp(a *big.Int, divisor int64) int64 {
	quotient := new(big.Int).Add(a, big.NewInt(divisor-1))
	if quotient.Div(quotient, big.NewInt(divisor)).Cmp(big.NewInt(longestWait)) > 0 {
		return longestWait
	}
	return max(quotient.Int64(), 0)
}

func (m *bucketModel) advance(r rule) {
	if m.debt.Sub(&m.debt, product(m.rate, r.now-m.at)).Sign() < 0 {
		m.debt.SetInt64(0)
	}
	m.at = r.now
}

// follow takes up the rate of whoever charges or settles.
func (m *bucketModel) follow(r rule) {
	if r.count > 0 {
		m.rate = r.count
	}
}

func (m *bucketModel) owing(r rule, tokens int64) *big.Int {
	return new(big.Int).Add(&m.debt, product(m.open()+tokens, r.period))
}

func (m *bucketModel) wait(r rule, cost int64) int64 {
	m.follow(r)
	if cost > r.burst {
		return r.period
	}
	if excess := m.owing(r, cost-r.burst); excess.Sign() > 0 {
		return roundedUp(excess, m.rate)
	}
	return 0
}

func (m *bucketModel) charge(r rule, cost int64) {
	if !r.Provisional() {
		m.debt.Add(&m.debt, product(cost, r.period))
	}
}

func (m *bucketModel) settle(r rule, s wire.Settlement, open bool) {
	m.follow(r)
	if !open {
		s.Amount = max(s.Amount-s.Reserved, 0)
	}
	m.debt.Add(&m.debt, product(s.Amount, r.period))
}

func (m *bucketModel) usage(r rule) (int64, int64) {
	return roundedUp(m.owing(r, 0), r.period), roundedUp(m.owing(r, 0), max(m.rate, 1))
}

type concurrencyModel map[uint64]dated

func (m concurrencyModel) advance(r rule) {
	for holder, slots := range m {
		if slots.at+slotHold <= r.now {
			delete(m, holder)
		}
	}
}

func (m concurrencyModel) wait(r rule, cost int64) int64 {
	if used, _ := m.usage(r); used+cost <= r.count {
		return 0
	}
	return second
}

func (m concurrencyModel) charge(r rule, cost int64) {
	m[r.holder] = dated{r.now, m[r.holder].amount + cost}
}

func (m concurrencyModel) settle(r rule, s wire.Settlement, _ bool) {
	m[r.holder] = dated{r.now, s.Amount}
}

func (m concurrencyModel) usage(rule) (used, reset int64) {
	for _, slots := range m {
		used += slots.amount
	}
	return used, 0
}

// keyModel is one counter.
type keyModel struct {
	meter
	open                                 []dated
	bannedUntil, banLength, banForgotten int64
}

func (k *keyModel) unsettled() (sum int64) {
	for _, c := range k.open {
		sum += c.amount
	}
	return sum
}

// check returns the code and wait of one charge, and may begin a ban.
func (k *keyModel) check(r rule, c wire.Charge) (wire.Code, int64) {
	bannable := r.Ban.Duration > 0 && c.Flags&wire.NoBan == 0
	if bannable && k.bannedUntil > r.now {
		return wire.Banned, k.bannedUntil - r.now
	}
	wait := k.wait(r, c.Amount)
	used, _ := k.usage(r)
	fixed, isFixed := k.meter.(*fixedModel)
	mayHold := r.Algorithm == snapshot.TokenBucket && c.Flags&wire.NoDelay == 0
	switch {
	case c.Amount > r.burst:
		return wire.Over, wait
	case wait == 0, mayHold && wait <= r.MaxDelay.Microseconds():
		return wire.Fits, wait
	case k.unsettled() > 0 && used-k.unsettled()+c.Amount <= r.burst:
		return wire.OverForNow, min(wait, second)
	case bannable:
		if k.banForgotten <= r.now {
			k.banLength = 0
		}
		k.banLength = min(max(2*k.banLength, r.Ban.Duration.Microseconds()), r.Ban.Max.Microseconds())
		k.bannedUntil = r.now + max(wait, k.banLength)
		k.banForgotten = k.bannedUntil + r.Ban.Max.Microseconds()
		return wire.Banned, k.bannedUntil - r.now
	case k.unsettled() > 0, isFixed && fixed.leased > 0:
		return wire.OverForNow, wait
	}
	return wire.Over, wait
}

type model struct {
	limits map[uint64]*snapshot.Limit
	keys   map[counterKey]*keyModel
}

// look returns a charge's counter as it stands now, and its rule.
func (m *model) look(c wire.Charge, holder uint64, now int64) (*keyModel, rule) {
	limit := m.limits[c.Limit]
	r := rule{limit, limit.Tier(c.Tier).Count, limit.Tier(c.Tier).Burst, limit.Period.Microseconds(), holder, now}
	name := counterKey{counter: limit.Counter, key: c.Key}
	k := m.keys[name]
	if k == nil {
		k = &keyModel{}
		k.meter = map[snapshot.Algorithm]meter{
			snapshot.FixedWindow: &fixedModel{}, snapshot.SlidingWindow: &slidingModel{},
			snapshot.TokenBucket: &bucketModel{open: k.unsettled}, snapshot.Concurrency: concurrencyModel{},
		}[limit.Algorithm]
		m.keys[name] = k
	}
	for len(k.open) > 0 && k.open[0].at/era+2 <= now/era {
		if bucket, held := k.meter.(*bucketModel); held {
			bucket.advance(rule{now: (k.open[0].at/era + 2) * era})
			bucket.debt.Add(&bucket.debt, product(k.open[0].amount, r.period))
		}
		k.open = k.open[1:]
	}
	k.advance(r)
	return k, r
}

func (m *model) settle(s wire.Settlement, holder uint64, now int64) {
	k, r := m.look(s.Charge, holder, now)
	i := slices.Index(k.open, dated{s.Receipt, s.Reserved})
	if i >= 0 {
		k.open = slices.Delete(k.open, i, i+1)
	}
	k.settle(r, s, i >= 0)
}

// decide answers the charges of one request, and returns those that were spent.
func (m *model) decide(charges []wire.Charge, holder uint64, now int64) (answers []wire.Answer, spent []wire.Charge) {
	if c := charges[0]; c.Flags&wire.Lease != 0 {
		k, r := m.look(c, holder, now)
		code := k.meter.(*fixedModel).lease(r, c.Amount)
		if code == wire.Fits {
			spent = charges
		}
		used, reset := k.usage(r)
		return []wire.Answer{{Code: code, Remaining: max(r.burst-used, 0), Reset: time.Duration(reset) * time.Microsecond}}, spent
	}
	enforcedFit, allFit := true, true
	for _, c := range charges {
		k, r := m.look(c, holder, now)
		code, wait := k.check(r, c)
		answers = append(answers, wire.Answer{Code: code, Wait: time.Duration(wait) * time.Microsecond})
		allFit = allFit && code == wire.Fits
		enforcedFit = enforcedFit && (code == wire.Fits || r.Shadow)
	}
	for _, c := range charges {
		if k, r := m.look(c, holder, now); c.Flags&wire.CheckOnly == 0 && (allFit || enforcedFit && !r.Shadow) {
			k.charge(r, c.Amount)
			if r.Provisional() {
				k.open = append(k.open, dated{now, c.Amount})
			}
			spent = append(spent, c)
		}
	}
	for i, c := range charges {
		k, r := m.look(c, holder, now)
		used, reset := k.usage(r)
		answers[i].Reset = time.Duration(reset) * time.Microsecond
		if answers[i].Code != wire.Banned {
			answers[i].Remaining = max(r.burst-used, 0)
		}
	}
	return answers, spent
}
