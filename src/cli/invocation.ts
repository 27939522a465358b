import { styleText } from 'node:util';
import { exactJson } from '../event/json-text.js';
import { PostriderError } from '../support/errors.js';
import { MARK } from './format.js';
import type { Terminal } from './terminal.js';

export const EXIT = {
  ok: 0,
  /** The command ran and the answer is no, or its work failed. */
  failed: 1,
  /** The arguments, the configuration or a file must be corrected. */
  mistake: 2,
  /** The command could not reach an answer, or has work left. */
  undecided: 3,
} as const;

export const ASK_THE_DOCTOR = '"postrider doctor" looks for the cause.';

interface GlobalOptions {
  readonly config?: string | undefined;
  readonly url?: string | undefined;
  readonly json?: boolean | undefined;
}

const COLOURS = { [MARK.good]: 'green', [MARK.warning]: 'yellow', [MARK.bad]: 'red' } as const;
/** Control characters, and those that reorder a line, except line feed and tab. */
const STEERING = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;
const CLEAR_LINE = '\r\x1b[K';
const PROGRESS_EVERY = { screen: 500, log: 10_000 };

/** One run of the program, as a command sees it. */
export class Invocation {
  readonly terminal: Terminal;
  readonly #options: () => GlobalOptions;
  #stopped: AbortSignal | undefined;
  #progressShown = false;
  exitCode: number = EXIT.ok;

  constructor(terminal: Terminal, options: () => GlobalOptions) {
    this.terminal = terminal;
    this.#options = options;
  }

  get options(): GlobalOptions {
    return this.#options();
  }

  /** For a command that runs until it is told to end, and then tidies up. */
  stopSignal(): AbortSignal {
    this.#stopped ??= this.terminal.stopSignal?.() ?? new AbortController().signal;
    return this.#stopped;
  }

  /** Prints the result: `value` under `--json`, and otherwise `text`. */
  print(value: unknown, text: string): void {
    this.#print(value, text, 2);
  }

  /** Prints one of many results, which under `--json` is one line. */
  printItem(value: unknown, text: string): void {
    this.#print(value, text, 0);
  }

  /** Says something beside the result, on standard error. */
  note(text: string): void {
    this.#clearProgress();
    this.terminal.err(`${printable(text)}\n`);
  }

  /** Shows that slow work goes on. Quick work shows nothing. */
  async progress<T>(label: string, work: Promise<T>): Promise<T> {
    const { redraws, err } = this.terminal;
    const began = performance.now();
    const show = (): void => {
      const line = `${printable(label)}… ${Math.floor((performance.now() - began) / 1000)} s`;
      this.#progressShown = redraws === true;
      err(redraws ? CLEAR_LINE + line : `${line}\n`);
    };
    const timer = setInterval(show, redraws ? PROGRESS_EVERY.screen : PROGRESS_EVERY.log);
    try {
      return await work;
    } finally {
      clearInterval(timer);
      this.#clearProgress();
    }
  }

  /** Throws unless `--yes` was given or the user agrees. */
  async confirm(consequence: string, yes: boolean | undefined): Promise<void> {
    if (yes) return;
    const { ask } = this.terminal;
    if (!ask) throw new PostriderError('misuse', `${consequence} There is no terminal to ask at; add --yes to go on`);
    const answer = await ask(`${printable(consequence)} Go on? [y/N] `);
    if (!/^y(es)?$/i.test(answer.trim())) throw Object.assign(new Error('Nothing was changed'), { code: 'declined' });
  }

  #print(value: unknown, text: string, indent: number): void {
    this.#clearProgress();
    const { colour, out } = this.terminal;
    if (this.options.json) out(`${exactJson(value, indent)}\n`);
    else out(`${colour ? coloured(printable(text)) : printable(text)}\n`);
  }

  #clearProgress(): void {
    if (this.#progressShown) this.terminal.err(CLEAR_LINE);
    this.#progressShown = false;
  }
}

/** Text from files and servers must not steer the terminal. */
function printable(text: string): string {
  return text.replaceAll('\r\n', '\n').replace(STEERING, '\ufffd');
}

function coloured(text: string): string {
  return Object.entries(COLOURS).reduce((result, [mark, name]) => result.replaceAll(mark, styleText(name, mark)), text);
}
