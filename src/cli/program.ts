import { createRequire } from 'node:module';
import { Command, CommanderError } from 'commander';
import { codeOf, describeError, PostriderError } from '../support/errors.js';
import { addAuditCommand } from './commands/audit.js';
import { addConsumerCommands } from './commands/consumers.js';
import { addContractCommands } from './commands/contract.js';
import { addDeadLetterCommands } from './commands/dead-letters.js';
import { addEraseCommand } from './commands/erase.js';
import { addEventCommands } from './commands/events.js';
import { addHealthCommands } from './commands/health.js';
import { addReplayCommand } from './commands/replay.js';
import { addRunCommands } from './commands/run.js';
import { addScheduledCommands } from './commands/scheduled.js';
import { addWebhookCommands } from './commands/webhooks.js';
import { prepareEnvironment } from './environment.js';
import { ASK_THE_DOCTOR, EXIT, Invocation } from './invocation.js';
import type { Terminal } from './terminal.js';

/** Each file declares a group of commands, and imports what does their work only when one runs. */
const GROUPS = [
  ['Run:', addRunCommands],
  ['Events:', addEventCommands],
  ['Events:', addScheduledCommands],
  ['Health:', addHealthCommands],
  ['Health:', addAuditCommand],
  ['Repair:', addDeadLetterCommands],
  ['Repair:', addReplayCommand],
  ['Repair:', addConsumerCommands],
  ['Manage:', addWebhookCommands],
  ['Manage:', addEraseCommand],
  ['Manage:', addContractCommands],
] as const;

const FIRST_STEPS = `
To begin, run each in a terminal of its own:
  postrider dev
  postrider listen
  postrider emit order.placed.v1 '{"orderId":"A-1"}'

Exit codes: 0 done, 1 failed or unwell, 2 a mistake in the command or settings, 3 work is left.`;

const MISTAKES: readonly unknown[] = ['invalid', 'too_large', 'not_found', 'misuse'];

/** Runs one command line, and gives its exit code. */
export async function run(args: readonly string[], terminal: Terminal): Promise<number> {
  const { version } = createRequire(import.meta.url)('postrider/package.json') as { version: string };
  const program = new Command('postrider');
  const invocation = new Invocation(terminal, () => program.opts());
  program
    .description('Carries events from a Postgres commit to services, webhooks and whoever is on call.')
    .version(version)
    .option('-c, --config <file>', 'the configuration file (default: postrider.config.ts)')
    .option('--url <url>', 'the server to operate, with POSTRIDER_API_KEY (default: $POSTRIDER_URL)')
    .option('--json', 'print results and errors as JSON')
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({ writeOut: terminal.out, writeErr: terminal.err, outputError: () => {} })
    .addHelpText('after', FIRST_STEPS)
    .hook('preAction', prepareEnvironment)
    .exitOverride();
  for (const [heading, addGroup] of GROUPS) addGroup(program.commandsGroup(heading), invocation);
  program.commandsGroup('Help:').helpCommand(true);

  try {
    await program.parseAsync(args, { from: 'user' });
    return invocation.exitCode;
  } catch (error) {
    return report(error, invocation);
  }
}

/** The codes of a connection that failed, and of Postgres. */
const DATABASE_FAULT = /^(ECONN\w+|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|ERR_INVALID_URL|\d[\dA-Z]{4})$/;

function describeFailure(error: unknown): string {
  return describeError(error) + (DATABASE_FAULT.test(String(codeOf(error))) ? `\n${ASK_THE_DOCTOR}` : '');
}

function report(error: unknown, invocation: Invocation): number {
  const say = (code: unknown, message: string): void => {
    if (invocation.options.json) invocation.print({ error: { code, message } }, message);
    else invocation.note(`error: ${message}`);
  };
  if (error instanceof CommanderError) {
    if (error.exitCode === 0) return EXIT.ok;
    if (error.code !== 'commander.help')
      say('usage', `${error.message.replace(/^error: /, '')}\nAdd --help to see the usage.`);
    return EXIT.mistake;
  }
  say(codeOf(error) ?? 'failed', error instanceof PostriderError ? error.message : describeFailure(error));
  if (process.env.POSTRIDER_DEBUG && error instanceof Error) invocation.note(error.stack ?? '');
  return MISTAKES.includes(codeOf(error)) ? EXIT.mistake : EXIT.failed;
}
