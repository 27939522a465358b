import { ERASED_BODY } from '../../../event/message.js';

/** For the relay, while the outbox is a message's only holder. Once it is sent, only erasure changes a message. */
export const UNSENT: string = `
-- Replaces the first p_old in each body.
create or replace function postrider.revise_messages(p_ids bigint[], p_old text, p_new text, p_stored_at timestamptz)
returns void language plpgsql as $$
begin
  -- "||" fetches a large body once, where each use of the column would fetch it again.
  update postrider.messages
  set body = (select postrider.replace_first(whole, p_old, p_new) from (select body || '' as whole offset 0) fetched),
    stored_at = p_stored_at
  where id = any (p_ids) and body <> '${ERASED_BODY}';
end $$;

create or replace function postrider.delete_messages(p_ids bigint[]) returns void language plpgsql as $$
begin
  delete from postrider.messages where id = any (p_ids);
end $$;
`;
