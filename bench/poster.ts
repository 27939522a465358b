// A producer in a process of its own. It tells its parent when it begins, and when every event has been accepted.
import { prepareIngest } from './http-client.js';

const [origin = '', key = '', count, bytes] = process.argv.slice(2);
const postAll = await prepareIngest(origin, key, Number(count), Number(bytes));
process.on('disconnect', () => process.exit());
process.send?.('ready');
await postAll();
process.send?.('done');
