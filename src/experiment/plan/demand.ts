import { InputError } from '../../base/errors.js';
import { formatCount, plural } from '../../base/text.js';
import type { Trace } from '../../trace/model.js';
import { traceActivity } from '../../trace/stats/activity.js';
import type { Demand } from './result.js';
import type { ParsedPlanSettings } from './settings.js';

/** The demand, if any, and how it was reached, in a sentence. */
export function demandOf(
  trace: Trace,
  settings: ParsedPlanSettings,
): { demand: Demand | null; assumption?: string } {
  const { sessions, developers, sessionsPerDeveloper } = settings;
  if (sessions !== undefined && developers !== undefined) {
    throw new InputError('give either --sessions or --developers');
  }
  if (developers === undefined) {
    if (sessionsPerDeveloper) throw new InputError('--sessions-per-developer needs --developers');
    return { demand: sessions === undefined ? null : { sessions, developers: null } };
  }
  const { each, source } = perDeveloper(trace, settings);
  // 100 × 0.07 is a little over 7 in floating point.
  const live = Math.max(1, Math.ceil(developers * each - 1e-9));
  return {
    demand: { sessions: live, developers },
    assumption:
      `${plural(developers, 'developer')} make ${formatCount(live)} sessions at once: all are at ` +
      `work in the same hour, and each keeps ${Number(each.toPrecision(3))} live (${source}). ` +
      'That is a mean over the hour; for a higher peak, give --sessions.',
  };
}

function perDeveloper(
  trace: Trace,
  { sessionsPerDeveloper, maxGap }: ParsedPlanSettings,
): { each: number; source: string } {
  if (sessionsPerDeveloper) return { each: sessionsPerDeveloper, source: 'as given' };
  const activity = traceActivity(trace, maxGap);
  if (!activity?.sessionsPerActiveHour.mean) {
    const source = 'a guess, since the trace lacks times or users: set --sessions-per-developer';
    return { each: 1, source };
  }
  const { sessionsPerActiveHour, activeHours, developers, groupedBy } = activity;
  const standIn = groupedBy === 'project' ? ', each taken for one developer' : '';
  const sample = `${plural(activeHours, 'active hour')} of ${plural(developers, groupedBy)}`;
  return {
    each: sessionsPerActiveHour.mean,
    source: `the trace's mean over ${sample}${standIn}`,
  };
}
